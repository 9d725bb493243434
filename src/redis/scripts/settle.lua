-- Everything that is not a decision. ARGV[1] is the operation, ARGV[i + 1] limit i's figures, and the
-- last argument has the time of the charge and each limit's ticket, as decide.lua replied.
local op, tickets = ARGV[1], ARGV[#ARGV]
local states = {}
for i, key in ipairs(KEYS) do states[key] = {state(i)} end

-- Of the nanosecond `near` and its two neighbours, the first that gains nothing on the grid (see grid.rs).
local function back(nearh, nearl, fromh, froml, figures, at)
  local mh, ml, rh, rl, nh, nl = on_grid(fromh, froml, figures, at)
  mh, ml = add(mh, ml, rh, rl)
  local h, l = add(nearh, nearl, 0, -1)
  local eh, el = on_grid(h, l, figures, at)
  if not less(mh, ml, add(eh, el, nh, nl)) then return h, l end
  if less(mh, ml, on_grid(nearh, nearl, figures, at)) then return add(nearh, nearl, 0, 1) end
  return nearh, nearl
end

for i, key in ipairs(KEYS) do
  local kind, cost, p, q, _, _, rest = struct.unpack('<dddddd', ARGV[i + 1])
  local a, b, c = unpack(states[key])
  local t, u, x, y, z
  if #tickets > 0 then t, u = struct.unpack('<dd', tickets, 24 * i + 1) end

  if kind == SLOTS then
    local lease = string.sub(ARGV[i + 1], rest)
    if op == 'renew' then
      -- A lease that Redis has lost is put back: its work is still in flight.
      if call('ZADD', key, ms + q, lease) == 1 then call('ZINCRBY', key, -cost, 'held') end
      outlive(key, q)
    elseif op == 'release' and call('ZREM', key, lease) == 1 and call('ZINCRBY', key, cost, 'held') + 0 == 0 then
      call('DEL', key)
    end
  elseif kind == BUDGET then
    if op == 'refund' and b == u then
      x, y, z = math.max(a - cost, 0), b, 0
    elseif op == 'set' then
      x, y, z = cost, b, 0
    elseif op == 'reset' then
      x, y, z = 0, b + 1, 0
    end
  elseif kind == BREAKER then
    local counts = c ~= PAUSED and (b == u or b == 0)
    if op == 'trip' and c == PAUSED then
      x, y, z = math.max(a, ms + q), b, PAUSED
    elseif op == 'trip' or (op == 'failure' and counts and c + 1 >= p) then
      x, y, z = ms + q, b % 127 + 1, PAUSED
    elseif op == 'failure' and counts then
      x, y, z = ms + q + 1, b, c + 1
    elseif op == 'reset' or (op == 'success' and counts and c > 0) then
      x, y, z = 0, b, 0
    end
  elseif op == 'reset' and (kind == BUCKET or kind == WINDOW) then
    call('DEL', key)
  elseif op == 'refund' and kind == WINDOW and a == t and b == u and ms < a then
    x, y, z = c > cost and a or ms, b, math.max(c - cost, 0)
  elseif op == 'refund' and kind == BUCKET then
    local ath, atl = struct.unpack('<dd', tickets, 9)
    if less(sec, ns, ath, atl) then ath, atl = sec, ns end
    local dueh, duel = add(ath, atl, p, q)
    if less(sec, ns, a, b) and not less(dueh, duel, sec, ns) then
      x, y = add(a, b, add(sec, ns, -dueh, -duel))
      if less(x, y, sec, ns) then x, y = sec, ns elseif rest < #ARGV[i + 1] then x, y = back(x, y, a, b, ARGV[i + 1], rest) end
      if less(x, y, sec, ns) then x, y = sec, ns end
      if less(a, b, x, y) then x = nil end
      z = 0
    end
  end

  if x then
    states[key] = {x, y, z}
    save(key, kind, x, y, z)
  end
end
return ''
