-- Decides on every limit, and only then writes. ARGV[1] is 'take', 'check' or 'read'.
-- Replies with packed doubles: whether it charged, the time, and three for each limit: a ticket for the
-- refund if it charged, and otherwise the state as it is stored.
local op = ARGV[1]

local function window_end(from, period, aligned)
  return from + period - from % period * aligned
end

local passes, limits, pending, part = true, {}, {}
for i, key in ipairs(KEYS) do
  local figures = ARGV[i + 1]
  local kind, cost, p, q, r, s, rest = struct.unpack('<dddddd', figures)
  -- The state, the next state if the limit admits, and the ticket.
  local a, b, c, x, y, z, t, u, lapsed
  local twin = pending[key]
  if twin then
    a, b, c = twin[5], twin[6], twin[7]
  elseif kind == SLOTS then
    a, b, c = 0, 0, 0
    local found = call('ZRANGEBYSCORE', key, '-inf', string.format('%d', ms), 'WITHSCORES')
    for at = 1, #found, 2 do
      a = a - (found[at] == 'held' and found[at + 1] or string.match(found[at], '%d+$'))
    end
    lapsed = #found > 2
  else
    a, b, c = state(i)
  end

  if kind == BUCKET then
    local fromh, froml = a, b
    if less(a, b, sec, ns) then fromh, froml = sec, ns end
    t, u = p, q
    if rest < #figures and less(on_grid(fromh, froml, figures, rest)) then t, u = add(p, q, 0, 1) end
    x, y = add(fromh, froml, t, u)
    z = 0
    local emptyh, emptyl = add(sec, ns, r, s)
    if less(emptyh, emptyl, x, y) then x = nil end
  elseif kind == WINDOW then
    if c == 0 or ms >= a then
      x, y, z = window_end(ms, q, r), ms, cost
    elseif c + cost <= p then
      x, y, z = a, b, c + cost
    end
  elseif kind == BREAKER then
    if c ~= PAUSED then
      x, y, z = a, b, c
    elseif ms >= a then
      x, y, z = 0, b, 0
    end
  elseif a + cost <= p then
    x, y, z = a + cost, b, 0
  end

  limits[i] = {kind, a, b, c, x, y, z, t or x, u or y, lapsed, q, rest}
  if twin then limits[i][2], limits[i][3], limits[i][4] = twin[2], twin[3], twin[4] end
  -- A window's part comes just before its whole, and follows it (see window.rs).
  if part and part[5] and x then
    part[5] = part[7] == cost and x or math.max(x, part[5])
    part[8] = part[5]
  end
  part = kind == WINDOW and s == 1 and limits[i]
  if not x then passes = false elseif op ~= 'read' then pending[key] = limits[i] end
end

local takes = passes and op == 'take'
local reply = struct.pack('<ddd', takes and 1 or 0, sec, ns)
for i, key in ipairs(KEYS) do
  local kind, a, b, c, x, y, z, t, u, lapsed, lease, rest = unpack(limits[i], 1, 12)
  if not takes then
    t, u, z = a, b, c
  elseif kind == SLOTS then
    if lapsed then call('ZREMRANGEBYSCORE', key, 0, ms) end
    call('ZADD', key, string.format('%d', -x), 'held', string.format('%d', ms + lease), string.sub(ARGV[i + 1], rest))
    outlive(key, lease)
  elseif kind ~= BREAKER or c == PAUSED then
    save(key, kind, x, y, z)
  end
  reply = reply .. struct.pack('<ddd', t, u, z)
end
return reply
