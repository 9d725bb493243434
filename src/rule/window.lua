-- window.rs. The state is the window's end and its start in milliseconds, and its count.
rules.window = {
  charge = function(figures, end_ms, start_ms, used)
    local cost, count, period_ms, aligned = struct.unpack('<dddd', figures)
    if used == 0 or now_ms >= end_ms then
      end_ms, start_ms, used = now_ms + period_ms - now_ms % period_ms * aligned, now_ms, 0
    end
    if used + cost <= count then return end_ms, start_ms, used + cost end
  end,

  refund = function(figures, receipt, end_ms, start_ms, used)
    local cost = struct.unpack('<d', figures)
    local _, _, charged_end_ms, charged_start_ms = open(receipt)
    if end_ms ~= charged_end_ms or start_ms ~= charged_start_ms or now_ms >= end_ms then return end
    if used > cost then return end_ms, start_ms, used - cost end
    return now_ms, start_ms, 0
  end,

  reset = function() return 0, 0, 0 end,

  expiry = function(end_ms) return end_ms end,

  follow = function(cost, part, whole)
    local END_MS, USED = 1, 3
    part[END_MS] = part[USED] == cost and whole[END_MS] or math.max(part[END_MS], whole[END_MS])
  end,
}
