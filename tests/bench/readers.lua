-- Arguments: a path, the body to post or nothing, and the tokens that take turns to ask.
local requests, sent = {}, 0

function init(args)
  local method, body = "GET", nil
  if args[2] ~= "" then method, body = "POST", args[2] end
  for n = 3, #args do
    requests[n - 2] = wrk.format(method, args[1], {["Authorization"] = "Bearer " .. args[n]}, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
