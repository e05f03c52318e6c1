-- Items that share orders. An order needs no user, and two users may each have an order of the same name.

create view recduck_order_lines as
select hash(user_no, order_id) as order_no, item_no
from (
    select user_no, order_id, item_no, amount, meaning from recduck_rows where event_id is not null
    union all
    select user_no, order_id, item_no, amount, meaning from recduck_numbered_pending_events
)
where order_id is not null and coalesce(meaning, 2) = 2
group by order_no, item_no
having round(sum(coalesce(amount, 1)), 9) > 0;
comment on view recduck_order_lines is 'Private. One row is an item that was bought in an order.';

create macro recduck_min_lift() as 1.1::double;
comment on macro recduck_min_lift is 'Private. A pair must share over this many times the orders that chance gives.';

create macro recduck_no_orders_message() as
    'this data has no orders; load it with --order-col COLUMN, or use `recduck similar-items ITEM`';
comment on macro recduck_no_orders_message is 'Private. Why bought-together cannot answer.';

-- The weight is the correlation (phi) of the two items over all orders. Lift alone would put freak pairs first, and the
-- share of orders alone whatever is in every order.
create macro recduck_associations(anchors, least_orders) as table
with recduck_sold as materialized (from recduck_order_lines),
recduck_sales as materialized (select item_no, count(*)::double as size from recduck_sold group by item_no),
recduck_theirs as materialized (from recduck_sold join (select distinct item_no from query_table(anchors)) using (item_no)),
recduck_in_both as (
    select own.item_no, other.item_no as other_no, count(*) as orders
    from recduck_sold as other
    join recduck_hint_small_table('recduck_theirs') as own using (order_no)
    where other.item_no <> own.item_no
    group by own.item_no, other.item_no
)
select
    pair.item_no, other_no, orders,
    orders * total / (own.size * other.size) as lift,
    (orders * total - own.size * other.size) / sqrt(own.size * (total - own.size) * other.size * (total - other.size))
        as weight
from recduck_in_both as pair
join recduck_sales as own on own.item_no = pair.item_no
join recduck_sales as other on other.item_no = other_no
cross join (select count(distinct order_no)::double as total from recduck_sold)
where orders >= least_orders and lift > recduck_min_lift();
comment on macro table recduck_associations is 'Private. One row is an anchor (item_no) and an item that sells with it.';

create macro recduck_association_neighbors(anchor, least_orders) as table
select item_id, weight, true as ties_by_likes
from recduck_associations(anchor, least_orders)
join recduck_stored_catalog as other on other.item_no = other_no;
comment on macro table recduck_association_neighbors is 'Private. One row is a neighbour of an item, by the orders they share.';

create macro recduck_bought_together_contributions(askers, history, spec) as table
with recduck_cart as materialized (select user_no, item_no from query_table(history) where standing = 2)
select
    user_no, other_no as item_no, weight as contribution, item_no as via, null::varchar as label,
    'in the same order ' || recduck_format_count(orders, 'time') as words, orders, lift
from recduck_associations('recduck_cart', recduck_option(spec, 'min_orders'))
join recduck_cart using (item_no);
comment on macro table recduck_bought_together_contributions is 'Private. One row is what an item gives one that sells with it.';

create macro recduck_strongest_associations(votes) as table
select item_no, best.orders, best.lift
from (
    select item_no, max({'key': round(contribution, 9), 'orders': orders, 'lift': lift}) as best
    from query_table(votes)
    group by item_no
);
comment on macro table recduck_strongest_associations is 'Private. One row is an item, and the figures of its best pair with a cart.';
