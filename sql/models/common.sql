-- What the models share.
--
-- A ranking model's votes are a macro of (askers, history, spec):
--
--     askers   (user_no, user_id)                               a basket is the user -1, with the id ''
--     history  (user_no, item_no, rating, liked_at, standing)     a user's also has `times` and `order_id`
--     spec     the model with all its options, such as 'user-iif:k=40,freshness=0'
--
-- It gives (user_no, item_no, contribution, via, label). An item's score is the sum of its contributions, and `why`
-- shows them unsummed. A vote that comes from an item has that item's number as `via`, and no label. It may add
-- `words`, which `why` puts after that item's title.

create macro recduck_spec_name(spec) as split_part(spec, ':', 1);
comment on macro recduck_spec_name is 'Private. The name in a spec.';

create macro recduck_option(spec, key) as try_cast(regexp_extract(spec, '[:,]' || key || '=([^,]*)', 1) as double);
comment on macro recduck_option is 'Private. The first value that a spec gives an option, or null.';

create macro recduck_format_count(amount, noun) as amount || ' ' || noun || case when amount = 1 then '' else 's' end;
comment on macro recduck_format_count is 'Private. A count with its noun, for labels.';

-- The class of all letters would take milliseconds to plan.
create macro recduck_non_letters() as '\x00-/:-@\[-`{-\x{bf}\x{2000}-\x{2bff}\x{3000}-\x{3004}\x{3008}-\x{301f}';
comment on macro recduck_non_letters is 'Private. Spaces, punctuation and symbols, as ranges of a regular expression.';

create macro recduck_norm(size) as sqrt(size);
comment on macro recduck_norm is 'Private. The length of a vector of so many ones.';

create macro recduck_cosine(shared, size, other_size, shrink) as
    shared / (recduck_norm(size) * recduck_norm(other_size) + shrink);
comment on macro recduck_cosine is 'Private. The similarity of two users or items, from what they share.';

create macro recduck_inverse_frequency(size) as 1 / ln(1 + size);
comment on macro recduck_inverse_frequency is 'Private. What a shared item with so many users counts for, or a user.';

create macro recduck_clip_rating(rating) as least(greatest(rating, recduck_scale_low()), recduck_scale_high());
comment on macro recduck_clip_rating is 'Private. A prediction, kept on the scale.';

create macro recduck_rating_distance(rating) as recduck_distance(rating, recduck_scale_low(), recduck_scale_high());
comment on macro recduck_rating_distance is 'Private. A rating''s distance from the best, on the stored scale.';

create macro recduck_rating_at(distance) as
    recduck_scale_high() - distance * (recduck_scale_high() - least(0, recduck_scale_low()));
comment on macro recduck_rating_at is 'Private. The rating at a distance from the best.';
