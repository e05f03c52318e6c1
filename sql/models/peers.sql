-- What users with a trait like: the share of them who like an item, as if 10 average users were among them.
-- So a rare trait gives nearly everyone's list. Several traits are averaged.

create view recduck_trait_members as
select user_no, lower(trait) as trait, max(weight) as weight
from user_traits
join recduck_user_sizes using (user_id)
where weight > 0
group by all;
comment on view recduck_trait_members is 'Private. One row is a trait of a user who has events.';

create macro recduck_trait_sizes(traits) as table
select trait, count(user_no) as members, coalesce(sum(weight), 0) + 10 as size, 10 / size as smoothing
from (select distinct trait from query_table(traits))
left join recduck_trait_members using (trait)
group by trait;
comment on macro table recduck_trait_sizes is 'Private. One row is a trait, and how much of its vote is everyone''s.';

create macro recduck_trait_likes(sizes) as table
select trait, item_no, sum(weight) / any_value(size) as share, count(*) as fans, any_value(members) as members
from query_table(sizes)
join recduck_trait_members using (trait)
join recduck_pairs using (user_no)
where standing = 2
group by trait, item_no;
comment on macro table recduck_trait_likes is 'Private. One row is what the users with a trait give an item.';

create view recduck_global_like_shares as
select item_no, likes, likes / (select count(*) from recduck_user_sizes) as share from recduck_catalog where likes > 0;
comment on view recduck_global_like_shares is 'Private. One row is an item, and the share of all users who like it.';

-- A band does not depend on the other values, so that every load gives a number the same one. Years go by decades.
create macro recduck_format_bucket(number, step) as case
    when number < 0 then 'below 0'
    when step < 10 then printf('%g', floor(number / step + 1e-9) * step)
    else printf('%.0f-%.0f', floor(number / step + 1e-9) * step, (floor(number / step + 1e-9) + 1) * step - 1)
end;
comment on macro recduck_format_bucket is 'Private. The name of the band of that width which holds a number.';

create macro recduck_bucket_value(text) as case
    when try_cast(text as double) is null or regexp_matches(text, '^0\d') then text
    when text::double between 1900 and 2099 then recduck_format_bucket(text::double, 10::double)
    else recduck_format_bucket(text::double, pow(10, floor(log10(greatest(text::double, 0.1)))))
end;
comment on macro recduck_bucket_value is 'Private. An attribute''s value as a trait has it: 34 is 30-39.';

create macro recduck_normalize_trait(given) as case
    when given in (select lower(trait) from user_traits) then given
    else regexp_extract(given, '^[^=]*=?') || recduck_bucket_value(regexp_replace(given, '^[^=]*=?', ''))
end;
comment on macro recduck_normalize_trait is 'Private. A trait in lower case; age=34 is age=30-39, unless someone has it.';

-- A newcomer's traits come with the request, as the list `traits` of an asker.
create macro recduck_query_traits(askers) as table
select user_no, trait, 1 / count(*) over (partition by user_no) as trait_weight
from (
    select user_no, recduck_normalize_trait(recduck_given) as trait
    from (
        select user_no, lower(unnest(traits)) as recduck_given
        from (from query_table(askers) union all by name (select []::varchar[] as traits limit 0))
    )
    union
    select user_no, lower(trait) from recduck_user_traits join query_table(askers) using (user_id) where weight > 0
);
comment on macro table recduck_query_traits is 'Private. One row is a trait of an asker, and its part in their list.';

create macro recduck_peers_contributions(askers, history, spec) as table
with recduck_had as materialized (from recduck_query_traits(askers)),
recduck_groups as materialized (from recduck_trait_sizes('recduck_had'))
select
    user_no, item_no, trait_weight * share as contribution, trait as via,
    format('liked by {} of {}', fans, recduck_format_count(members, 'such user')) as label
from recduck_had
join recduck_trait_likes('recduck_groups') using (trait)
union all
select user_no, item_no, global_weight * share, 'everyone', 'liked by ' || recduck_format_count(likes, 'user')
from (select user_no, sum(trait_weight * smoothing) as global_weight from recduck_had join recduck_groups using (trait) group by user_no),
    recduck_global_like_shares;
comment on macro table recduck_peers_contributions is 'Private. One row is what a trait, or everyone, gives an item.';
