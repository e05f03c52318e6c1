-- From the model that a caller names to its spec, with every option spelled out and checked.
-- The view recduck_options and the constant recduck_auto() are written from the models' definitions.

create macro recduck_normalize_spec(model) as replace(lower(coalesce(model, 'auto')), ' ', '');
comment on macro recduck_normalize_spec is 'Private. A model as typed, without case or spaces.';

create macro recduck_model_name(model) as recduck_spec_name(regexp_replace(recduck_normalize_spec(model), '^auto$', recduck_auto()));
comment on macro recduck_model_name is 'Private. The name of the model that a caller means.';

-- A bare name means the fitted model, options and all, if that is it.
create macro recduck_parse_spec(model, k) as table
with recduck_given as materialized (
    select
        split_part(part, '=', 1) as option,
        substr(part, length(option) + 2) as typed,
        count(*) over (partition by option) as copies
    from (select unnest(string_split(regexp_replace(recduck_normalize_spec(model), '^[^:]*:?', ''), ',')) as part)
    where part <> '' and not (starts_with(part, 'k=') and k is not null)
    union all
    select 'k', k::varchar, 1 where k is not null
),
recduck_values as (
    select
        *,
        case
            when typed is not null then try_cast(typed as double)
            when contains(recduck_normalize_spec(model), '=') then default_value
            else fitted_value
        end as value
    from (from recduck_options where name = recduck_model_name(model))
    full join recduck_given using (option)
)
select recduck_model_name(model) || ':' || string_agg(option || '=' || case
    when name is null then error(recduck_model_name(model) || ' has no option ''' || option || '''')
    when copies > 1 then error('''' || model || ''' gives an option twice; keep one')
    when not coalesce(value between low and high and (value = floor(value) or not is_integer), false)
        then error(option || ' must be ' || description || ', not ''' || typed || '''')
    when needs_times and value > 0 and recduck_newest_at() is null
        then error(model || ' needs times, and this data has none; load a time column, or choose another model')
    else value
end, ',') as spec
from recduck_values;
comment on macro table recduck_parse_spec is 'Private. The one row is the full spec of the model that a caller names.';

create macro recduck_resolve_spec(model, k) as table
with recduck_usual as (select recduck_auto() as spec),
recduck_named as (from recduck_parse_spec(model, k))
from query_table(case when model = 'auto' and k is null then 'recduck_usual' else 'recduck_named' end);
comment on macro table recduck_resolve_spec is 'Private. recduck_parse_spec, with nothing to plan for the commonest request.';
