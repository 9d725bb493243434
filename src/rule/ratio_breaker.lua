-- ratio_breaker.rs, after pause.lua. The count is 128 times the run's failures, plus its outcomes.
rules.ratio = pausing({
  next = function(count, has_failed, failures, outcomes)
    local failed, seen = floor(count / 128) + (has_failed and 1 or 0), count % 128 + 1
    if has_failed and failed >= failures then return end
    return (failed == 0 or seen >= outcomes) and 0 or 128 * failed + seen
  end,

  of = function(failed) return 129 * failed end,
})
