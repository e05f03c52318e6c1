-- EASE (Steck, 2019). With X the likes, D the penalties, and W the users' link weights scaled to average 1 a like:
--
--     P = (X'WX + D)^-1        B(i, j) = -P(i, j) / P(j, j) * tilt(i) / tilt(j)        B(i, i) = 0
--
-- The inverse is taken in NumPy. What goes into it, and what stands in for it on rare items, is here.

create macro recduck_ease_user_weight(spec, likes) as pow(likes, -recduck_option(spec, 'damping'));
comment on macro recduck_ease_user_weight is 'Private. What a user with so many likes counts for.';

create macro recduck_ease_penalty(spec, likes) as recduck_option(spec, 'l2') + recduck_option(spec, 'pop_l2') * likes;
comment on macro recduck_ease_penalty is 'Private. An item''s regularisation: a constant plus a share of its likes.';

create macro recduck_ease_popularity_scaling(spec, likes) as pow(likes, recduck_option(spec, 'beta'));
comment on macro recduck_ease_popularity_scaling is 'Private. Moves weight from popular targets to rarer ones.';

-- For an item outside the dense solve, B(i, j) is taken as the ridge regression of j on i alone. Each user is
-- discounted for the other likes that would have shared the credit in the full solve.
create macro recduck_ease_tail_share(spec, weighted_likes) as 1 / (1 + weighted_likes / recduck_option(spec, 'l2'));
comment on macro recduck_ease_tail_share is
    'Private. The share of a user''s weight that counts outside the dense solve.';

create macro recduck_ease_tail_norm(spec, likes) as likes + recduck_ease_penalty(spec, likes);
comment on macro recduck_ease_tail_norm is 'Private. The divisor of the liked item outside the dense solve.';

-- A regression on one item gives it credit that the full solve shares out, the more so the more data there is. The
-- least-liked tenth of the dense solve has weights of both kinds, so their sums say by how much to scale down.
create macro recduck_ease_tail_scale(solved, stood_in) as
    case when stood_in > 0 then least(greatest(round(solved / stood_in, 9), 0.01), 1) else 1 end::double;
comment on macro recduck_ease_tail_scale is 'Private. The factor on the weights outside the dense solve.';
