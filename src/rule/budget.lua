-- budget.rs. The state is the units spent, and the number of the cycle.
rules.budget = {
  charge = function(figures, spent, cycle)
    local cost, limit = struct.unpack('<dd', figures)
    if spent + cost <= limit then return spent + cost, cycle, 0 end
  end,

  refund = function(figures, receipt, spent, cycle)
    local cost = struct.unpack('<d', figures)
    local _, _, _, charged_cycle = open(receipt)
    if cycle == charged_cycle then return math.max(spent - cost, 0), cycle, 0 end
  end,

  set = function(figures, _, cycle)
    local spent = struct.unpack('<d', figures)
    return spent, cycle, 0
  end,

  reset = function(_, _, cycle) return 0, cycle + 1, 0 end,

  expiry = function() end,
}
