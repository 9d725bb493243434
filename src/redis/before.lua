-- What a script starts with. The files of the rules that its call needs come next, and then after.lua or takes.lua.
--
-- A rule is a table in `rules`, under the kind that its keys have. Its state is three numbers. Each of its
-- functions gets the `figures` that the Rust rule packed, as doubles after the cost, and then the state.
--
--   charge(figures, state)             The state after the charge, or nothing if it refuses.
--   refund(figures, receipt, state)    Likewise settle, success, failure and restore, and without a receipt owe,
--                                      reset, trip, trip_for and set. The new state, or nothing to leave it. A
--                                      rule may lack any of these.
--   expiry(state, figures)             The millisecond from which the key says nothing, or nothing to keep it.
--   follow(cost, part, whole)          Brings a part into step with its whole. Each is a state as a list.
--
--   plus(figures, more)                The figures after the cost, for two costs together, if they depend on it.
--
-- A rule that is not three numbers in Redis has `load(key, text)`, which gives nothing for what is not its state. To
-- write one it has `text(state)`, or else `write_lease` as leases.lua has it. A function that gets a receipt gets the
-- key last.
--
-- Redis defines every function anew on each run. So where the steps only charge, a rule may leave the others out.
local rules, most_units, only_charges = {}, nil, ARGV[#ARGV] == '1'
local call, floor, format, match = redis.call, math.floor, string.format, string.match
local pack, unpacked = struct.pack, struct.unpack

local time = redis.call('TIME')
local now_sec, now_ns = time[1] + 0, time[2] * 1000
local now_ms = now_sec * 1000 + floor(now_ns / 1e6)

-- The state in a key's text, or nothing if that is not three numbers.
local function numbers_of(text)
  if not text then return 0, 0, 0 end
  local first, second, third = match(text, '^(%d+) (%d+) (%d+)$')
  if first then return first + 0, second + 0, third == '0' and 0 or third + 0 end
end

-- Stores a state in a key that held `old_text`, whose first number was `old_first`.
local function write(key, rule, figures, old_text, old_first, first, second, third)
  local text = rule.text and rule.text(first, second, third)
    or third == 0 and format('%d %d 0', first, second)
    or format('%d %d %d', first, second, third)
  if text == (old_text or '0 0 0') then return end
  local expiry = rule.expiry(first, second, third, figures)
  if not expiry then
    call('SET', key, text)
  elseif expiry < now_ms or text == '' then
    call('DEL', key)
  elseif expiry == old_first then
    -- Its end has not moved, and Redis is slow to set one.
    call('SET', key, text, 'KEEPTTL')
  else
    call('SET', key, text, 'PXAT', format('%d', expiry + 1))
  end
end

local open, open_saved
if not only_charges then
  -- The packed receipt of a charge: its second and nanosecond, and the state that it left.
  function open(receipt)
    return unpacked('<ddddd', receipt)
  end

  -- The packed status that is being restored: the millisecond by which it is all back, or nothing if it is already,
  -- and its used units, its debt and its limit.
  function open_saved(saved)
    local left_sec, left_ns, used, debt, limit = open(saved)
    local end_ms = (now_sec + left_sec) * 1000 + math.ceil((now_ns + left_ns) / 1e6)
    return left_sec + left_ns > 0 and end_ms or nil, used, debt, limit
  end
end

