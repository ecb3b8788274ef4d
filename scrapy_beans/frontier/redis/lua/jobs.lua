-- What a client can ask for.

local jobs = {}

-- A job that a worker numbers. If its reply was lost it is asked again, and gets the same reply.
local function once(job)
  return function()
    local worker = read(WORKERS, ask.worker)
    local last_reply = worker and worker.sequence == ask.sequence and call('HGET', REPLIES, ask.worker)
    if last_reply then
      return last_reply
    end
    begin_writing()
    worker = job(worker)
    local text = cjson.encode(reply)
    if worker then
      worker.sequence, worker.heard = ask.sequence, now
      write(WORKERS, ask.worker, worker)
      call('HSET', REPLIES, ask.worker, text)
    end
    save_lanes()
    save_crawl()
    return text
  end
end

local function is_alone()
  return call('ZCARD', LIVE) == #dead_workers()
end

local function opening(alone)
  -- What waits in an unbegun crawl is the last one's failures, queued again.
  if not crawl.format or (crawl.unbegun and alone and call('EXISTS', WAITING) == 0) then
    return 'FRESH'
  elseif not crawl.finished or not alone then
    return 'RESUMED'
  elseif pushed_wait() or now - crawl.finished >= config.lease_seconds then
    return 'FRESH'
  elseif config.wait_for_starts then
    return 'RESUMED'
  end
  return crawl.given and crawl.given ~= ask.given and 'FRESH' or 'LATE'
end

jobs.join = once(function()
  local alone = is_alone()
  reply.opening, reply.sees_pushed = opening(alone), pushed_type ~= nil
  if reply.opening == 'LATE' then
    return nil
  elseif reply.opening == 'FRESH' then
    call('UNLINK', WORKERS, REPLIES, LIVE, READING)
    call('HSET', CRAWL, 'given', ask.given)
  end
  if alone or reply.opening == 'FRESH' then
    set_unbegun(reply.opening == 'FRESH')
  end
  if alone then
    call('HDEL', CRAWL, 'paused')
  end
  forget_the_long_dead()
  hear_from_worker()
  call('SADD', READING, ask.worker)
  return {hosts_known = 0, order = crawl.paused and not alone and 'pause' or nil}
end)

jobs.exchange = once(function(record)
  local worker = exchange(record)
  if worker then
    reply.order, worker.order = worker.order, nil
  end
  return worker
end)

-- An order waits in the record of each worker, so one that is cut off gets it later, and no later run does.
function jobs.give_order()
  if is_alone() then
    return
  end
  begin_writing()
  if ask.order == 'pause' then
    call('HSET', CRAWL, 'paused', 1)
  else
    call('HDEL', CRAWL, 'paused')
  end
  for _, name in ipairs(ask.order == 'admit' and {} or call('HKEYS', WORKERS)) do
    local worker = read(WORKERS, name)
    if worker.order ~= 'stop' then
      worker.order = ask.order
      write(WORKERS, name, worker)
    end
  end
end

-- A late worker asks about its starts. If one is new, the next worker to join begins a new crawl.
function jobs.find_new_start()
  for index, request_key in ipairs(ask.keys) do
    if not request_key or call('HEXISTS', SEEN, request_key) == 0 then
      if crawl.finished then
        call('HSET', CRAWL, 'finished', 0)
      end
      return cjson.encode(index)
    end
  end
end

function jobs.renew()
  if call('ZSCORE', LIVE, ask.worker) then
    begin_writing()
    hear_from_worker()
    save_crawl()
  end
end

function jobs.leave()
  if call('HEXISTS', WORKERS, ask.worker) == 1 then
    begin_writing()
    forget_worker(ask.worker)
    save_lanes()
    settle()
    save_crawl()
  end
end

function jobs.overview()
  local lanes, failed = {}, call('ZCARD', FAILED)
  for _, text in ipairs(call('HVALS', LANES)) do
    local lane = cjson.decode(text)
    append(lanes, {lane.id, read(STARTS, lane.start).url, lane.waiting, lane.leased})
  end
  local count = math.min(ask.count, failed)
  local pushed = pushed_type and call(({list = 'LLEN', set = 'SCARD', zset = 'ZCARD'})[config.pushed_as], PUSHED) or 0
  return cjson.encode({
    lanes = lanes, starts = call('LLEN', WAITING) + pushed, workers = call('ZCARD', LIVE) - #dead_workers(),
    failed = failed, failures = oldest_failures(failed - count, count), hosts = call('ZRANGE', HOSTS, 0, -1),
  })
end

function jobs.push()
  for _, start in ipairs(ask.starts) do
    if config.pushed_as == 'zset' then
      call('ZADD', PUSHED, 0, start)
    else
      call(config.pushed_as == 'set' and 'SADD' or 'RPUSH', PUSHED, start)
    end
  end
end

function jobs.count_failures()
  return cjson.encode(call('ZCARD', FAILED))
end

function jobs.failures()
  return cjson.encode(oldest_failures(ask.offset, ask.count))
end

function jobs.retry_failures()
  local failures = oldest_failures(0, ask.count)
  if #failures > 0 then
    begin_writing()
    for _, failure in ipairs(failures) do
      retry_failure(failure)
    end
    save_crawl()
  end
end

function jobs.notes()
  if crawl.unbegun and call('HEXISTS', WORKERS, ask.worker) == 1 then
    return '{}'
  end
  local notes = {}
  local first = '[' .. ask.prefix
  local names = notes_are_indexed() and call('ZRANGEBYLEX', NOTE_NAMES, first, first .. '\255') or call('HKEYS', NOTES)
  for _, name in ipairs(names) do
    if name:sub(1, #ask.prefix) == ask.prefix then
      notes[name] = call('HGET', NOTES, name)
    end
  end
  return cjson.encode(notes)
end

function jobs.live_workers()
  return cjson.encode(call('ZRANGEBYSCORE', LIVE, '(' .. exact(now), '+inf'))
end

function jobs.claim()
  if crawl.unbegun then
    begin_writing()
    forget_last_crawl()
    save_crawl()
  end
  return cjson.encode(claim())
end

if crawl.format and crawl.format > FORMAT then
  return redis.error_reply('REFUSED the crawl in ' .. key('*') .. ' has format version ' .. crawl.format ..
    ', and this release reads version ' .. FORMAT .. '. Upgrade scrapy-beans, or delete those keys to start afresh.')
end
local lost = lost_keys()
-- A new crawl needs nothing of the finished one.
if #lost > 0 and not (ask.job == 'join' and crawl.finished and opening(is_alone()) == 'FRESH') then
  return redis.error_reply('REFUSED the crawl has lost ' .. table.concat(lost, ' and ') .. ', so it cannot go on ' ..
    'without losing pages. If Redis evicts keys, set its maxmemory-policy to noeviction. Then restore Redis from a ' ..
    'copy, or delete ' .. key('*') .. ' to start afresh.')
end
if not pushed_type and (config.wait_for_starts or ask.job == 'push') then
  return redis.error_reply('REFUSED this user may not use ' .. PUSHED .. ', where starts are pushed. Add ~' .. PUSHED ..
    ' to its ACL, or set REDIS_START_URLS_KEY to a key that it may use.')
elseif pushed_type and pushed_type ~= 'none' and pushed_type ~= config.pushed_as then
  return redis.error_reply('REFUSED ' .. PUSHED .. ' is a ' .. pushed_type .. ', where a ' .. config.pushed_as ..
    ' of starts was expected. Set REDIS_START_URLS_AS_SET and REDIS_START_URLS_AS_ZSET to match.')
end
return jobs[ask.job]() or 'null'
