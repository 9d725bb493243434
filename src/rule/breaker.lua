-- breaker.rs, after pause.lua. The count is the streak.
rules.breaker = pausing({
  next = function(streak, has_failed, failures)
    if not has_failed then return 0 end
    if streak + 1 < failures then return streak + 1 end
  end,

  of = function(failed) return failed end,
})
