-- gcra.rs and grid.rs. The state is the second and the nanosecond at which the bucket is full.
-- A double is exact only to 2^53, so a wide figure is two: how many times 10^9 goes into it, and the rest.
do
  local function add(high, low, more_high, more_low)
    high, low = high + more_high, low + more_low
    if low >= 1e9 then return high + 1, low - 1e9 elseif low < 0 then return high - 1, low + 1e9 end
    return high, low
  end

  local function less(high, low, than_high, than_low)
    return high < than_high or (high == than_high and low < than_low)
  end

  -- Where the figures of an interval that is not whole nanoseconds begin.
  local GRID = 41

  -- For a time: how much less the grid has rounded off it than the most that it can. Then what the charge's span
  -- lost to rounding, and a whole nanosecond. All three are in `count`ths of a nanosecond.
  local function on_grid(sec, ns, figures)
    local lost_high, lost_low, count_high, count_low, period_high, period_low, second_high, second_low,
      giga_high, giga_low = unpacked('<dddddddddd', figures, GRID)
    -- Most rates have a period whose products can be taken in a few pieces, each of which a double holds.
    if period_high < 1e5 and count_high == 0 then
      local period, fmod = period_high * 1e9 + period_low, math.fmod
      local piece = floor(2 ^ 52 / period)
      local function times_mod(step, times)
        if times < piece then return fmod(step * times, period) end
        return fmod(times_mod(step, floor(times / piece)) * piece + step * fmod(times, piece), period)
      end
      local past = count_low - 1 + times_mod(count_low, ns) + times_mod(second_high * 1e9 + second_low, sec)
      return 0, fmod(fmod(past, period), count_low), lost_high, lost_low, count_high, count_low
    end
    -- (sum + step * times) modulo a figure, by doubling.
    local function add_times(sum_high, sum_low, step_high, step_low, times, mod_high, mod_low)
      while times > 0 do
        if times % 2 == 1 then
          sum_high, sum_low = add(sum_high, sum_low, step_high, step_low)
          if not less(sum_high, sum_low, mod_high, mod_low) then
            sum_high, sum_low = add(sum_high, sum_low, -mod_high, -mod_low)
          end
        end
        step_high, step_low = add(step_high, step_low, step_high, step_low)
        if not less(step_high, step_low, mod_high, mod_low) then
          step_high, step_low = add(step_high, step_low, -mod_high, -mod_low)
        end
        times = floor(times / 2)
      end
      return sum_high, sum_low
    end
    local past_high, past_low = add(count_high, count_low, 0, -1)
    past_high, past_low = add_times(past_high, past_low, count_high, count_low, ns, period_high, period_low)
    past_high, past_low = add_times(past_high, past_low, second_high, second_low, sec, period_high, period_low)
    local high, low = add_times(0, 0, giga_high, giga_low, past_high, count_high, count_low)
    high, low = add_times(high, low, 0, 1, past_low, count_high, count_low)
    return high, low, lost_high, lost_low, count_high, count_low
  end

  -- The state with the cost added, unless that is beyond the bucket's depth and is not a debt.
  local function charge(figures, sec, ns, _, is_debt)
    local _, span_sec, span_ns, depth_sec, depth_ns = unpacked('<ddddd', figures)
    if sec < now_sec or (sec == now_sec and ns < now_ns) then sec, ns = now_sec, now_ns end
    if #figures > GRID and less(on_grid(sec, ns, figures)) then span_ns = span_ns + 1 end
    sec, ns = sec + span_sec, ns + span_ns
    if ns >= 1e9 then sec, ns = sec + 1, ns - 1e9 end
    -- Where the seconds are too many to be exact in nanoseconds, the nanoseconds cannot change the sign.
    if (sec - now_sec - depth_sec) * 1e9 + (ns - now_ns - depth_ns) <= 0 or is_debt then return sec, ns, 0 end
  end

  local rule = {charge = charge, expiry = function(sec, ns) return sec * 1000 + (ns - ns % 1e6) / 1e6 end}
  rules.gcra = rule

  if not only_charges then
    -- Gives back the cost, less what has refilled since a time.
    local function give_back(figures, at_sec, at_ns, full_sec, full_ns)
      local _, span_sec, span_ns = unpacked('<ddd', figures)
      if less(now_sec, now_ns, at_sec, at_ns) then at_sec, at_ns = now_sec, now_ns end
      local due_sec, due_ns = add(at_sec, at_ns, span_sec, span_ns)
      if less(due_sec, due_ns, now_sec, now_ns) or not less(now_sec, now_ns, full_sec, full_ns) then return end
      local sec, ns = add(full_sec, full_ns, add(now_sec, now_ns, -due_sec, -due_ns))
      if #figures > GRID and not less(sec, ns, now_sec, now_ns) then
        -- Of that nanosecond and its two neighbours, the first that gains nothing.
        local room_high, room_low, lost_high, lost_low, count_high, count_low = on_grid(full_sec, full_ns, figures)
        room_high, room_low = add(room_high, room_low, lost_high, lost_low)
        local earlier_sec, earlier_ns = add(sec, ns, 0, -1)
        local high, low = on_grid(earlier_sec, earlier_ns, figures)
        if not less(room_high, room_low, add(high, low, count_high, count_low)) then
          sec, ns = earlier_sec, earlier_ns
        elseif less(room_high, room_low, on_grid(sec, ns, figures)) then
          sec, ns = add(sec, ns, 0, 1)
        end
      end
      if less(sec, ns, now_sec, now_ns) then return now_sec, now_ns, 0 end
      if less(sec, ns, full_sec, full_ns) then return sec, ns, 0 end
    end

    function rule.plus(figures, more)
      local sec, ns = unpacked('<dd', figures, 9)
      sec, ns = add(sec, ns, unpacked('<dd', more, 9))
      if #figures < GRID then return pack('<dd', sec, ns) .. string.sub(figures, 25) end
      local lost_high, lost_low, count_high, count_low = unpacked('<dddd', figures, GRID)
      lost_high, lost_low = add(lost_high, lost_low, unpacked('<dd', more, GRID))
      if not less(lost_high, lost_low, count_high, count_low) then
        lost_high, lost_low = add(lost_high, lost_low, -count_high, -count_low)
        sec, ns = add(sec, ns, 0, 1)
      end
      local depth, grid = string.sub(figures, 25, GRID - 1), string.sub(figures, GRID + 16)
      return pack('<dd', sec, ns) .. depth .. pack('<dd', lost_high, lost_low) .. grid
    end

    function rule.owe(figures, full_sec, full_ns)
      local most_sec, sec, ns = now_sec + 100 * 366 * 86400, charge(figures, full_sec, full_ns, 0, true)
      if not less(most_sec, now_ns, sec, ns) then return sec, ns, 0 end
      if less(full_sec, full_ns, most_sec, now_ns) then return most_sec, now_ns, 0 end
    end

    function rule.refund(figures, receipt, full_sec, full_ns)
      local at_sec, at_ns = open(receipt)
      return give_back(figures, at_sec, at_ns, full_sec, full_ns)
    end

    function rule.settle(figures, receipt, full_sec, full_ns)
      local _, span_sec, span_ns = unpacked('<ddd', figures)
      local _, _, place_sec, place_ns = open(receipt)
      local from_sec, from_ns = add(place_sec, place_ns, -span_sec, -span_ns)
      return give_back(figures, from_sec, from_ns, full_sec, full_ns)
    end

    function rule.restore(_, saved, full_sec, full_ns)
      local left_sec, left_ns = open(saved)
      local sec, ns = add(now_sec, now_ns, left_sec, left_ns)
      if left_sec + left_ns > 0 and less(full_sec, full_ns, sec, ns) then return sec, ns, 0 end
    end

    function rule.reset() return 0, 0, 0 end
  end
end
