-- Made again whenever the scale or the kinds of event change, so that no client can insert a row that means nothing.
-- Python fills in those two rules; everything else is fixed.

create or replace table incoming (
    user_id varchar not null check (user_id <> '' and user_id = trim(user_id)),
    item_id varchar not null check (item_id <> '' and item_id = trim(item_id)),
    rating double check ({scale_rule}),
    amount double check (isfinite(amount)),
    rated_at timestamp default make_timestamp(epoch_us(now())) check (isfinite(rated_at)),
    kind varchar check ({kind_rule}),
    order_id varchar
);
comment on table incoming is
    'One row is a new event from any client. It counts at once, and the next load or fit folds it into the store.';
