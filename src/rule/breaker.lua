-- breaker.rs. The state is the millisecond at which the pause ends, the tag, and the streak or PAUSED.
do
  local PAUSED, TAGS, HOUR_MS = 16383, 127, 3600000

  local function is_late(receipt, tag, streak)
    local _, _, _, charged_tag = open(receipt)
    return streak == PAUSED or (tag ~= charged_tag and tag ~= 0)
  end

  local function trip(figures, until_ms, tag, streak)
    local _, _, pause_ms = struct.unpack('<ddd', figures)
    if streak == PAUSED then return math.max(until_ms, now_ms + pause_ms), tag, PAUSED end
    return now_ms + pause_ms, tag % TAGS + 1, PAUSED
  end

  rules.breaker = {
    charge = function(_, until_ms, tag, streak)
      if streak ~= PAUSED then return until_ms, tag, streak end
      if now_ms >= until_ms then return 0, tag, 0 end
    end,

    success = function(_, receipt, _, tag, streak)
      if not is_late(receipt, tag, streak) then return 0, tag, 0 end
    end,

    failure = function(figures, receipt, until_ms, tag, streak)
      local _, failures, pause_ms = struct.unpack('<ddd', figures)
      if is_late(receipt, tag, streak) then return end
      if streak + 1 >= failures then return trip(figures, until_ms, tag, streak) end
      return now_ms + pause_ms + 1, tag, streak + 1
    end,

    trip = trip,

    restore = function(figures, saved, until_ms, tag, streak)
      local _, failures, pause_ms = struct.unpack('<ddd', figures)
      local end_ms, _, failed = open_saved(saved)
      if streak == PAUSED then return math.max(until_ms, end_ms or 0), tag, PAUSED end
      if end_ms then return end_ms, tag % TAGS + 1, PAUSED end
      failed = math.min(failed, failures - 1)
      if failed > streak then return now_ms + pause_ms + 1, tag, failed end
    end,

    reset = function(_, _, tag) return 0, tag, 0 end,

    -- The tag outlives its pause, to know late outcomes by. A streak outlives any likely silence.
    expiry = function(until_ms, tag, streak)
      if tag == 0 and streak == 0 then return 0 end
      return math.max(until_ms, now_ms) + ((streak == 0 or streak == PAUSED) and HOUR_MS or 31 * 24 * HOUR_MS)
    end,
  }
end
