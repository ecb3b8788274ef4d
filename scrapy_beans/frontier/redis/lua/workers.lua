-- Who is alive, and whether the crawl is over.

local SECONDS_TO_RECONNECT = 2
local SECONDS_TO_COME_BACK = 86400

-- Silence proves a death only if Redis could have heard. A worker that was itself cut off gives the others a whole
-- lease to come back. A newcomer cannot tell an outage from a crawl whose workers all died, so it waits a moment.
local function hear_from_worker()
  local lease_seconds, deadline = config.lease_seconds, call('ZSCORE', LIVE, ask.worker)
  if deadline and (ask.renews or ask.was_cut_off) and deadline - now < lease_seconds / 2 then
    crawl.grace = math.max(crawl.grace, now + lease_seconds)
  elseif not deadline and ask.renews and now - crawl.heard > lease_seconds / 2 then
    crawl.grace = math.max(crawl.grace, now + math.min(lease_seconds, SECONDS_TO_RECONNECT))
  end
  crawl.heard = now
  call('ZADD', LIVE, now + lease_seconds, ask.worker)
end

local function dismiss(worker, deaths)
  return_leases(worker, deaths)
  return_pushed(worker)
  drop_pending_claims(worker)
  call('ZREM', LIVE, worker)
  call('SREM', READING, worker)
end

local function dead_workers()
  return call('ZRANGEBYSCORE', LIVE, '-inf', now)
end

local function dismiss_the_dead()
  if now >= crawl.grace then
    for _, worker in ipairs(dead_workers()) do
      dismiss(worker, 1)
    end
  end
end

local function forget_worker(worker)
  dismiss(worker, 0)
  call('HDEL', WORKERS, worker)
  call('HDEL', REPLIES, worker)
end

local function forget_the_long_dead()
  for _, worker in ipairs(call('HKEYS', WORKERS)) do
    if not call('ZSCORE', LIVE, worker) and (read(WORKERS, worker).heard or 0) < now - SECONDS_TO_COME_BACK then
      forget_worker(worker)
    end
  end
end

local function forget_seen()
  call('UNLINK', SEEN, SEEN_BY, ROUNDS, OWNERS, ASKED_BY)
  crawl.finished = nil
end

-- A finished crawl has no starts, lanes or entries left to forget.
local function forget_last_crawl()
  forget_seen()
  call('UNLINK', FAILURES, FAILED, HOSTS, NOTES, NOTE_NAMES, COOKIES, COOKIE_CHANGES)
  crawl.ended = 0
  set_unbegun(false)
end

-- `crawl.finished` outlasts a newcomer's duplicate starts, so that a start pushed later still begins a new crawl.
local function settle()
  if call('EXISTS', WAITING, RESTING, LANES, TAKEN) > 0 then
    crawl.finished = nil
  elseif starts_ended() and not pushed_wait() then
    crawl.finished = crawl.finished or now
    return true
  end
  return false
end
