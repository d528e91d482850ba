-- One query on each line, over the tables of test_dialect.py.
FROM t
SELECT * EXCLUDE (s, l) REPLACE (n // 2 AS n), id + 1 AS next, next * 2 FROM t
SELECT id, d / 3, n % 3, round(d, 1), -d, d * 1.5, d + 0.001, d - id, CAST(d AS BIGINT), id / 2, id * id FROM t WHERE id <> 4
SELECT lower(w), upper(w), trim(w), length(w), w || 'x', concat(w, n), md5(w), hash(w, n), w[1:1] FROM t
SELECT id FROM t WHERE w = 'ß\''${x}' OR w LIKE 'é%' OR w LIKE '% ' OR contains(w, 'a') OR starts_with(w, '')
SELECT regexp_replace(w, '(.)', '\1\1'), regexp_full_match(w, '\w'), regexp_extract(w, '(.)(.)', ['p', 'q']) FROM t
SELECT TRY(CAST(w AS INTEGER)), TRY_CAST(n AS INTEGER), TRY(n + 1), try_strptime(w, '%Y'), CAST(n AS VARCHAR) FROM t
SELECT CAST("at" AS DATE), timezone('Europe/London', "at"), date_trunc('month', day), "at" + INTERVAL 1 DAY FROM t
SELECT least(n, id), greatest("at", TIMESTAMPTZ '2000-01-01'), least(w, 'b'), n & -32, n >> 3, 1::BIGINT << (n & 31) FROM t
SELECT f = 0, f < 1, f > 'inf', s = {x: 1, y: 'a'}, s IS NULL, s.x, l[1], n IN (1, NULL), n NOT IN (1, 2), b IS NOT TRUE FROM t
SELECT invoke(lambda p, q: invoke(lambda r: p - q + r + id, q), 1, id), list_transform(l, lambda x, i: i || w) FROM t
SELECT to_json(s), to_json([to_json(w)]), (n, w), [{p: "at"}], CAST(w AS BLOB), CAST(id AS UBIGINT) FROM t WHERE id < 4
SELECT count(*), count(n), count(DISTINCT n), sum(n), sum(d), min(w), max(w), min("at"), max(day), min(b) FROM t
SELECT count(s), count(DISTINCT s), count(DISTINCT f), count(DISTINCT l), bool_and(b), bool_or(b), bit_or(n) FROM t
SELECT count(*), sum(n), min(w), list(w), bool_or(b), arg_min(w, n) FROM t WHERE id * id = 2
SELECT count(*), sum(n), min(w), bool_or(b), bit_or(n), arg_min(w, n) FROM t WHERE id * id = 2
SELECT n, sum(d) FILTER (b), count(*) FILTER (NOT b), arg_min(w, id), arg_max(id, (b, d, id)), bit_or(n) FROM t GROUP BY ALL
SELECT b, avg(d), median(id), string_agg(w, '|' ORDER BY id DESC), list(DISTINCT n ORDER BY n), min(s) FROM t GROUP BY b
SELECT quantile_cont(id, 0.3), round(stddev(id), 9), mode(n), max(f), sum(DISTINCT n), count_if(b), arg_max_null(w, id) FROM t
SELECT s, count(*) FROM t GROUP BY s
SELECT l, count(*) FROM t GROUP BY l
SELECT abs(f), c FROM (SELECT f, count(*) c FROM t GROUP BY f)
SELECT n, b, count(*), grouping(n, b) FROM t GROUP BY ROLLUP (n, b) HAVING count(*) > 0
SELECT DISTINCT n, w, s FROM t
SELECT DISTINCT ON (n) n, id FROM t ORDER BY n, id DESC
SELECT id FROM t ORDER BY s DESC, l, id
SELECT id FROM t ORDER BY f NULLS FIRST, w DESC, id
SELECT upper(w), id FROM (FROM t ORDER BY "at" DESC, id LIMIT 5 OFFSET 1) WHERE id <> 2 ORDER BY id
SELECT id, row_number() OVER (PARTITION BY s ORDER BY id), rank() OVER (ORDER BY n), dense_rank() OVER (ORDER BY s) FROM t
SELECT id, lag(w) OVER o, lead(n, 2, 0) OVER o, lead(n IGNORE NULLS) OVER o, lag(s) OVER o FROM t WINDOW o AS (ORDER BY id)
SELECT id, sum(d) OVER (ORDER BY n), count(*) FILTER (b) OVER (PARTITION BY n), first_value(w) OVER (ORDER BY id), max(w) OVER () FROM t
SELECT id, bit_or(n) OVER o, max(id) OVER o, count(n) OVER o, bool_or(b) OVER o FROM t WINDOW o AS (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
SELECT id, min(id) OVER (ORDER BY n GROUPS BETWEEN 1 FOLLOWING AND 1 FOLLOWING), sum(d) OVER (ORDER BY id RANGE 2 PRECEDING) FROM t
SELECT id, count(DISTINCT b) OVER (PARTITION BY n), ntile(3) OVER (ORDER BY id), sum(id) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t
SELECT id FROM t QUALIFY row_number() OVER (PARTITION BY n ORDER BY id DESC) = 1
SELECT count(DISTINCT r) FROM (SELECT row_number() OVER () r FROM t)
SELECT id, v FROM t JOIN u ON n = k
SELECT id, v FROM t LEFT JOIN u ON n IS NOT DISTINCT FROM k AND w = z
SELECT id, v FROM t FULL JOIN u ON n = k AND v > id + 5
SELECT id, v FROM t RIGHT JOIN u ON lower(w) = lower(z)
SELECT id, v FROM t JOIN u ON s = {x: k, y: z}
SELECT id, v FROM t LEFT JOIN u ON s IS NOT DISTINCT FROM {x: k, y: z}
SELECT id, v FROM t LEFT JOIN u ON n = k AND upper(w || z) = 'AA'
SELECT id FROM t ANTI JOIN u ON levenshtein(w, z) = 0
SELECT id FROM t SEMI JOIN u ON n = k AND (v + id) % 2 = 0
SELECT id, v FROM t, u WHERE levenshtein(w, z) = 1
SELECT a.id, b.id FROM t a JOIN t b ON a.f = b.f AND a.l = b.l OR a.s < b.s
SELECT a.id, b.id FROM t a JOIN t b ON a.f = b.f
SELECT id, k FROM t ASOF LEFT JOIN u ON id >= k
SELECT id, k FROM t ASOF JOIN u ON w = z AND n - 1 < k
SELECT id, n IN (SELECT k FROM u), n NOT IN (SELECT k FROM u WHERE k > 1), n IN (SELECT k FROM u WHERE v * v = 2) FROM t
SELECT id FROM t WHERE n NOT IN (SELECT k FROM u WHERE k > 1) OR (n, w) IN (SELECT (k, z) FROM u)
SELECT id, id > ALL (SELECT k FROM u), n < ANY (SELECT k FROM u WHERE k > 0), n <> ALL (SELECT k FROM u) FROM t
SELECT id, EXISTS (FROM u WHERE k = n AND v > id + 9), n IN (SELECT k FROM u WHERE z IS NOT DISTINCT FROM w) FROM t
SELECT id, (SELECT max(v) FROM u WHERE k < n), (SELECT count(*) FROM u WHERE k = n), (SELECT min(z) FROM u) FROM t
SELECT id, (SELECT v FROM u WHERE k = n AND v > 10) FROM t
SELECT id, x FROM t, LATERAL (SELECT v + id AS x FROM u WHERE k = n ORDER BY v LIMIT 1)
SELECT n FROM t UNION ALL SELECT k FROM u UNION ALL SELECT 3
SELECT n, w FROM t UNION SELECT k, z FROM u
SELECT n, s FROM t UNION ALL BY NAME SELECT z, k AS n FROM u
SELECT n FROM t EXCEPT SELECT k FROM u
SELECT n FROM t EXCEPT ALL SELECT k FROM u
SELECT n, w FROM t INTERSECT ALL SELECT k, z FROM u
SELECT id, unnest(l), generate_subscripts(l, 1), unnest(s) FROM t
SELECT id, r, x, y FROM t, range(2) a(r), unnest(['p', 'q']) b(x), (VALUES (1.5), (NULL)) c(y) WHERE id < 3
WITH c AS MATERIALIZED (SELECT id, row_number() OVER () r FROM t) SELECT a.id = b.id FROM c a JOIN c b USING (r)
SELECT b, round(avg(d) FILTER (id <> 4), 12), avg(id), count(*), mean(f), avg(n) FILTER (false), max(f), min(f), max(l) FROM t GROUP BY b
SELECT avg(d), avg(id / 4), max(s) FILTER (b), arg_min(id, w) FILTER (id > 5), min(id, 2) FROM t WHERE id <> 4
PIVOT (SELECT b, w, id FROM t) ON w IN ('a', '') USING sum(id)
SELECT n, rank() OVER (ORDER BY avg(id) DESC), lag(n) OVER (ORDER BY max(f), n) FROM t GROUP BY n
SELECT id, sum(id) OVER (ORDER BY f), lag(f, 1, 0) OVER (ORDER BY id), lag(id, NULL) OVER (ORDER BY id) FROM t
SELECT id, v FROM t ASOF JOIN (SELECT v, v / 10 AS x FROM u) ON f >= x
SELECT first(id), last(w), list(n), string_agg(w) FROM (FROM t ORDER BY id DESC)
SELECT b, list(id), sum(id) FROM (FROM t ORDER BY id DESC) GROUP BY b
SELECT DISTINCT ON (b) b, id FROM (FROM t ORDER BY id DESC)
SELECT id, count(*) OVER (), lag(id) OVER (), last_value(id) OVER (), sum(id) OVER (ROWS UNBOUNDED PRECEDING) FROM (FROM t ORDER BY id DESC) LIMIT 2
WITH c AS (FROM t ORDER BY id DESC) (SELECT id FROM c LIMIT 2) UNION ALL (SELECT id FROM c LIMIT 1)
SELECT 1.5::DOUBLE, [1] FROM t
SELECT sum(1.0::DOUBLE) FROM t
SELECT n FROM t GROUP BY ROLLUP (n)
SELECT id, sum(id) OVER (ORDER BY id + 3 RANGE BETWEEN 0 PRECEDING AND CURRENT ROW), sum(id) OVER (ORDER BY id + 1 RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING) FROM t
SELECT id, count(*) OVER (ORDER BY day RANGE INTERVAL 1 DAY PRECEDING) FROM t
SELECT count(*) FILTER (x = y AND id > 0) FROM (SELECT id, uuid()::VARCHAR x, uuid()::VARCHAR y FROM t)
SELECT nullif(f, 'nan'), w = 'NAN' FROM t
SELECT id FROM (SELECT id, n, CASE WHEN id = 6 THEN '12' ELSE w END AS w FROM t) JOIN u ON k = n AND (z <> 'b' OR w::INT = v)
