-- One turn of a worker: `Store.exchange`.

-- Redis has lost exchanges, so what it thinks this worker holds is not what the worker thinks.
local function rejoin(worker)
  dismiss(ask.worker, 0)
  if crawl.finished and not worker then
    -- What survived is the crawl before this worker's.
    forget_seen()
    call('UNLINK', COOKIES, COOKIE_CHANGES)
  end
  crawl.counter, crawl.ended = math.max(crawl.counter, ask.last_lease), 0
  reply.forgot = true
  return {hosts_known = 0}
end

local function note_starts_ended(worker)
  worker.ended = worker.ended or (ask.starts_ended and not reply.forgot)
  if worker.ended then
    crawl.ended = 1
  end
  call(worker.ended and 'SREM' or 'SADD', READING, ask.worker)
end

-- Version 1 had no such index, and Redis may have evicted it.
local function notes_are_indexed()
  return call('ZCARD', NOTE_NAMES) == call('HLEN', NOTES)
end

local function apply_changes()
  call('HDEL', TAKEN, ask.worker)
  for index, given in ipairs(ask.added) do
    if not given.parent then
      add_start(given, index)
    elseif call('HEXISTS', HELD, given.parent) == 1 then
      add_link(lane_of(string.format('%012x', given.lane)), given, index)
    end
  end
  -- All claims are settled first, so two pages that dropped each other's items do not wait for each other.
  for _, done in ipairs(ask.done) do
    settle_claims(done)
  end
  for index, done in ipairs(ask.done) do
    finish(done, index)
  end
  if ask.forgets_visits then
    forget_visits()
  end
  if not notes_are_indexed() then
    for _, name in ipairs(call('HKEYS', NOTES)) do
      call('ZADD', NOTE_NAMES, 0, name)
    end
  end
  for name, text in pairs(ask.notes) do
    call('HSET', NOTES, name, text)
    call('ZADD', NOTE_NAMES, 0, name)
  end
end

local function share_hosts(worker)
  for _, host in ipairs(ask.hosts) do
    call('ZADD', HOSTS, 'NX', next_number(), host)
  end
  reply.hosts = call('ZRANGE', HOSTS, worker.hosts_known, -1)
  worker.hosts_known = worker.hosts_known + #reply.hosts
end

-- A worker that joins later is given the cookies as they are, so a change that all the others know is of no more use.
local function forget_known_cookie_changes()
  local known = crawl.counter
  for _, text in ipairs(call('HVALS', WORKERS)) do
    known = math.min(known, cjson.decode(text).cookies_known or known)
  end
  call('ZREMRANGEBYSCORE', COOKIE_CHANGES, '-inf', known)
end

-- The reply that leases a page also has the cookies that were set before its link was found.
local function share_cookies(worker)
  local known = worker.cookies_known
  local unseen = known and call('ZRANGEBYSCORE', COOKIE_CHANGES, known + 1, '+inf') or call('HKEYS', COOKIES)
  reply.cookies = {}
  for _, cookie in ipairs(unseen) do
    if ask.cookies[cookie] == nil then
      reply.cookies[cookie] = call('HGET', COOKIES, cookie)
    end
  end
  for cookie, text in pairs(ask.cookies) do
    if text then
      call('HSET', COOKIES, cookie, text)
    else
      call('HDEL', COOKIES, cookie)
    end
    call('ZADD', COOKIE_CHANGES, next_number(), cookie)
  end
  if next(ask.cookies) then
    forget_known_cookie_changes()
  end
  worker.cookies_known = crawl.counter
end

local function describe_crawl()
  reply.finished = settle()
  reply.starts, reply.lanes, reply.queued = call('LLEN', WAITING), call('HLEN', LANES), crawl.queued
  reply.failed = call('ZCARD', FAILED)
  local wakes = tonumber(call('ZRANGE', RESTING, 0, 0, 'WITHSCORES')[2])
  if wakes and wakes > now then
    reply.retry_in = exact(wakes - now)
  end
end

local function exchange(worker)
  if crawl.unbegun then
    forget_last_crawl()
  end
  if not worker or worker.sequence ~= ask.sequence - 1 then
    worker = rejoin(worker)
  end
  hear_from_worker()
  dismiss_the_dead()
  local takes_pushed = capacity.total > 0 and pushed_wait()
  if takes_pushed and crawl.finished then
    forget_seen()
  end
  note_starts_ended(worker)
  mend_index_of_starts()
  expire_visits()
  apply_changes()
  share_hosts(worker)
  share_cookies(worker)
  local workers = call('ZCARD', LIVE)
  open_lanes(config.lanes * workers)
  save_lanes()
  lease_to(worker)
  open_spare_lanes(worker, workers)
  if takes_pushed then
    take_pushed(config.read_ahead - (reply.wants_starts and 0 or call('LLEN', WAITING)))
  end
  describe_crawl()
  return worker
end
