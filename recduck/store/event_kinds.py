"""Kinds of event, and what the usual words for them mean."""

import re

MEANINGS = ("like", "interest", "dislike", "ignore")

_WORDS = {
    "like": """
        like liked likes love loved favorite favourite favorited favourited fav fave bookmark bookmarked save saved
        star starred upvote upvoted thumbs_up thumb_up follow followed subscribe subscribed share shared
        purchase purchased purchases buy bought order ordered reorder transaction sale sold paid payment conversion
        order_completed order_placed checkout_completed completed_order booking booked rent rented rental borrow
        borrowed download downloaded install installed enroll enrolled apply applied complete completed finish
        finished rate rated rating review reviewed""",
    "interest": """
        view viewed views page_view page_viewed pv detail detail_view detail_page_view view_item item_view item_viewed
        view_product product_view product_viewed view_content visit visited browse open opened preview
        click clicked clicks clickout product_click product_clicked select_item tap
        cart carts add_cart add_to_cart added_to_cart cart_add product_added basket add_to_basket add_to_bag
        wishlist add_to_wishlist added_to_wishlist watchlist checkout begin_checkout checkout_started
        play played listen listened watch watched read stream streamed start started
        comment commented comment_created""",
    "dislike": """
        dislike disliked dislikes hate hated downvote downvoted thumbs_down thumb_down not_interested hide hidden
        dismiss dismissed block blocked reject rejected return returned refund refunded""",
    "ignore": """
        impression impressions shown search scroll login logout session_start first_visit user_engagement
        view_item_list view_cart remove_from_cart removed_from_cart product_removed""",
}


def normalize_kind(word: str) -> str:
    """Lower case, with letters and digits only: `Add to cart`, `add_to_cart` and `addToCart` are one kind."""
    return re.sub(r"[\W_]+", "", word.lower())


DEFAULT_KINDS = {normalize_kind(word): meaning for meaning, words in _WORDS.items() for word in words.split()}
