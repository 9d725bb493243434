-- in_flight.rs. The state is the slots held. So that a server that dies does not hold its own for ever, the key
-- is a sorted set of leases, each named ID:COST and scored by the millisecond at which it ends. The member `held`
-- is scored by minus their total. The figures end with the lease's length and its name.
do
  local function lease_of(figures)
    local cost, _, lease_ms, name_at = struct.unpack('<ddd', figures)
    return string.sub(figures, name_at), cost, lease_ms
  end

  local function outlive(key, lease_ms)
    if call('PTTL', key) < lease_ms then call('PEXPIRE', key, lease_ms) end
  end

  local has_lapsed = {}

  rules.slots = {
    load = function(key)
      local held, found = 0, call('ZRANGEBYSCORE', key, '-inf', string.format('%d', now_ms), 'WITHSCORES')
      for at = 1, #found, 2 do
        held = held - (found[at] == 'held' and found[at + 1] or string.match(found[at], '%d+$'))
      end
      has_lapsed[key] = #found > 2
      return held, 0, 0
    end,

    charge = function(figures, held)
      local cost, slots = struct.unpack('<dd', figures)
      if held + cost <= slots then return held + cost, 0, 0 end
    end,

    write = function(key, figures, held)
      local name, _, lease_ms = lease_of(figures)
      if has_lapsed[key] then call('ZREMRANGEBYSCORE', key, 0, now_ms) end
      call('ZADD', key, string.format('%d', -held), 'held', string.format('%d', now_ms + lease_ms), name)
      outlive(key, lease_ms)
    end,

    -- These two also get the key, and write it themselves. Both are safe to repeat.
    release = function(figures, _, _, _, _, key)
      local name, cost = lease_of(figures)
      if call('ZREM', key, name) == 1 and call('ZINCRBY', key, cost, 'held') + 0 == 0 then call('DEL', key) end
    end,

    -- A lease that Redis has lost is put back: its work is still in flight.
    renew = function(figures, _, _, _, _, key)
      local name, cost, lease_ms = lease_of(figures)
      if call('ZADD', key, now_ms + lease_ms, name) == 1 then call('ZINCRBY', key, -cost, 'held') end
      outlive(key, lease_ms)
    end,
  }
end
