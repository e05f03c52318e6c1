-- A walk over likes, from item i through one of its fans u to item j (after Paudel et al., 2016):
--
--     weight(i, j) = sum over u of (1 / likes(i) * 1 / likes(u)) ^ alpha / likes(j) ^ beta

create macro recduck_rp3beta_step(spec, likes) as pow(likes, -recduck_option(spec, 'alpha'));
comment on macro recduck_rp3beta_step is 'Private. The chance of one step from a user or item with so many likes.';

create macro recduck_rp3beta_norm(spec, likes) as pow(likes, recduck_option(spec, 'beta'));
comment on macro recduck_rp3beta_norm is 'Private. The divisor of the item that a walk reaches.';
