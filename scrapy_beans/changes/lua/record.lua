-- The record of changes: the jobs that redis.py asks for. Each may be asked twice, if its reply was lost.
-- Redis does not roll a script back, so whatever can refuse a call does so before the first write.

local call = redis.call
local ask = cjson.decode(ARGV[1])

local RECORD = KEYS[1] -- hash: format, and the name of each key that must not vanish
local PREFIX = RECORD:sub(1, -#'record' - 1)
local COUNTS = KEYS[2] -- hash: crawl and kind of change -> count
local TAKERS = PREFIX .. 'takers' -- hash: table -> the worker that has its oldest lines, and how many
local AWAITED = PREFIX .. 'awaited' -- hash: such a worker -> since when another waits for a sign of its life

local table_name = ask.table or ''
local ENTRIES = PREFIX .. 'entries:' .. table_name -- hash: id -> the digest of its page, and the entry
local BY_PAGE = PREFIX .. 'by_page:' .. table_name -- sorted by text: the digest of a page, and an id
local LINES = PREFIX .. 'lines:' .. table_name -- list: the lines that are not in the log yet

local NO_PAGE = string.rep(' ', 16) -- As long as a digest.

local function page_of(stored)
  return stored:sub(1, #NO_PAGE)
end

local function entry_of(stored)
  return stored and stored:sub(#NO_PAGE + 1)
end

-- A full Redis refuses a script only at its first write, and only if that one takes memory.
local function begin_writing()
  call('HSET', RECORD, 'format', ask.version)
end

-- Redis evicts whole keys, and never during a script. So each job that writes lists the keys that it leaves.
local function take_census()
  for _, key in ipairs({ENTRIES, LINES}) do
    if call('EXISTS', key) == 1 then
      call('HSET', RECORD, key:sub(#PREFIX + 1), 1)
    else
      call('HDEL', RECORD, key:sub(#PREFIX + 1))
    end
  end
end

local function replace(id, stored, entry, page)
  local old_page, new_page = stored and page_of(stored) or NO_PAGE, entry and page or NO_PAGE
  if entry then
    call('HSET', ENTRIES, id, new_page .. entry)
  else
    call('HDEL', ENTRIES, id)
  end
  if old_page ~= new_page then
    call('ZREM', BY_PAGE, old_page .. id)
    if new_page ~= NO_PAGE then
      call('ZADD', BY_PAGE, 0, new_page .. id)
    end
  end
end

local function taker_of(name)
  local text = call('HGET', TAKERS, name)
  return text and cjson.decode(text)
end

-- Silence counts only while a worker waits and Redis answers it, so an outage makes no worker look dead.
local function is_dead(worker)
  local since, time = call('HGET', AWAITED, worker), call('TIME')
  local now = time[1] + time[2] / 1e6
  if since and not ask.was_cut_off then
    return now - since >= ask.patience
  end
  call('HSET', AWAITED, worker, now)
  return false
end

local function release(worker)
  for _, name in ipairs(call('HKEYS', TAKERS)) do
    if taker_of(name).worker == worker then
      call('HDEL', TAKERS, name)
    end
  end
  call('HDEL', AWAITED, worker)
end

local jobs = {}

-- Any call is a sign of life.
function jobs.renew() end

function jobs.leave()
  release(ask.worker)
end

function jobs.read()
  local found = {}
  for _, id in ipairs(ask.ids) do
    found[id] = entry_of(call('HGET', ENTRIES, id)) or nil
  end
  return found
end

function jobs.put()
  begin_writing()
  for id, entry in pairs(ask.entries) do
    replace(id, call('HGET', ENTRIES, id), entry)
  end
  take_census()
end

function jobs.write()
  begin_writing()
  local lost = {}
  for _, update in ipairs(ask.updates) do
    local id, expected, entry, page, change, line = unpack(update)
    local stored = call('HGET', ENTRIES, id)
    if entry_of(stored) ~= expected then
      lost[#lost + 1] = id
    else
      replace(id, stored, entry, page)
      if change then
        call('RPUSH', LINES, line)
        call('HINCRBY', COUNTS, ask.crawl .. ':' .. change, 1)
      end
    end
  end
  take_census()
  return lost
end

function jobs.scan()
  local cursor, fields = unpack(call('HSCAN', ENTRIES, ask.cursor, 'COUNT', ask.count))
  local found = {}
  for i = 1, #fields, 2 do
    found[fields[i]] = entry_of(fields[i + 1])
  end
  return {cursor, found}
end

function jobs.on_pages()
  local found = {}
  for _, page in ipairs(ask.pages) do
    for _, member in ipairs(call('ZRANGEBYLEX', BY_PAGE, '[' .. page, '(' .. page .. '\255')) do
      local id = member:sub(#page + 1)
      found[id] = entry_of(call('HGET', ENTRIES, id)) or nil
    end
  end
  return found
end

-- Nothing is returned while another worker has the lines.
function jobs.pending()
  local taker = taker_of(table_name)
  if taker and taker.worker ~= ask.worker then
    if not is_dead(taker.worker) then
      return nil
    end
    release(taker.worker)
  end
  local lines = call('LRANGE', LINES, 0, ask.count - 1)
  if #lines > 0 then
    call('HSET', TAKERS, table_name, cjson.encode({worker = ask.worker, count = #lines}))
  end
  return lines
end

function jobs.delivered()
  local taker = taker_of(table_name)
  if taker and taker.worker == ask.worker then
    call('LTRIM', LINES, taker.count, -1)
    call('HDEL', TAKERS, table_name)
    take_census()
  end
end

function jobs.counts()
  local counts = {}
  for _, change in ipairs(ask.changes) do
    counts[change] = tonumber(call('HGET', COUNTS, ask.crawl .. ':' .. change) or 0)
  end
  return counts
end

function jobs.tables()
  local names = {}
  for _, field in ipairs(call('HKEYS', RECORD)) do
    names[#names + 1] = field:match('^entries:(.*)')
  end
  return names
end

function jobs.drop()
  call('UNLINK', ENTRIES, BY_PAGE)
  take_census()
end

local format = tonumber(call('HGET', RECORD, 'format') or 0)
if format > ask.version then
  return redis.error_reply('REFUSED the record of changes in ' .. PREFIX .. '* has format version ' .. format ..
    ', and this release reads version ' .. ask.version .. '. Upgrade scrapy-beans, or delete those keys to start afresh.')
end
for _, key in ipairs({ENTRIES, LINES}) do
  if call('EXISTS', key) == 0 and call('HEXISTS', RECORD, key:sub(#PREFIX + 1)) == 1 then
    return redis.error_reply('REFUSED the record of changes has lost ' .. key .. '. If Redis evicts keys, set its ' ..
      'maxmemory-policy to noeviction. Then restore Redis from a copy, or delete ' .. PREFIX .. '* to start afresh.')
  end
end
local answer = jobs[ask.job]()
if call('HEXISTS', AWAITED, ask.worker) == 1 then
  call('HDEL', AWAITED, ask.worker)
end
return cjson.encode(answer or cjson.null)
