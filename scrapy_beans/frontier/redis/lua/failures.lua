-- The pages that were given up.

local function forget_failure(request_key)
  local failure = read(FAILURES, request_key)
  if failure then
    call('HDEL', FAILURES, request_key)
    call('ZREM', FAILED, failure.id .. request_key)
  end
end

local function record_failure(failure)
  forget_failure(failure.key)
  failure.id, failure.time = next_id(), exact(failure.time)
  write(FAILURES, failure.key, failure)
  call('ZADD', FAILED, failure.time, failure.id .. failure.key)
end

local function oldest_failures(offset, count)
  local failures = {}
  for _, member in ipairs(call('ZRANGE', FAILED, offset, offset + count - 1)) do
    append(failures, read(FAILURES, member:sub(ID_WIDTH + 1)))
  end
  return failures
end

local function retry_failure(failure)
  forget_failure(failure.key)
  queue_start(store_start(next_id(), {
    url = failure.url, payload = failure.payload, host = failure.host, key = false,
    priority = 0, share = '', weight = 1, revisit = 0, once = true,
  }), failure.host)
  crawl.finished = nil
end
