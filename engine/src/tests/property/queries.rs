//! Draws queries. Every relation has the same columns, so that any construct can read any other.
//!
//! Each query has one right answer: orders name every column, and the doubles within a query are exact.

use fastrand::Rng;

const COLUMNS: [&str; 7] = ["id", "k", "n", "x", "m", "t", "a"];
const ALL: &str = "id, k, n, x, m, t, a";
pub const STREAMS: [&str; 2] = ["s0", "s1"];
pub const STREAM_COLUMNS: &str = "k string, n bigint, x double, m decimal, t timestamp, l array bigint";
/// How the names of the columns that hold an interpolated percentile start.
pub const PERCENTILE: &str = "percentile";
pub const HOP: &str = "hop(t, INTERVAL '3 seconds', INTERVAL '6 seconds')";

pub struct View {
    pub sql: String,
    /// A bit for each stream that it reads, also through other views.
    pub streams: usize,
}

pub struct Queries {
    random: Rng,
    /// View `n` is named `vn`. The last is the query itself.
    pub views: Vec<View>,
    /// SQL that DataFusion answers wrongly, each with SQL of the same meaning that it answers rightly. Inner ones are first.
    pub equivalents: Vec<(String, String)>,
    streams: usize,
    pub joins: usize,
    names: usize,
}

impl Queries {
    pub fn draw(random: Rng) -> Self {
        let mut queries = Self { random, views: Vec::new(), equivalents: Vec::new(), streams: 0, joins: 0, names: 0 };
        let depth = queries.random.usize(1..=3);
        let sql = queries.result(depth);
        queries.views.push(View { sql, streams: queries.streams });
        queries
    }

    fn pick<'t>(&mut self, choices: &[&'t str]) -> &'t str {
        choices[self.random.usize(..choices.len())]
    }

    fn interval(&mut self) -> String {
        format!("INTERVAL '{} seconds'", self.pick(&["1", "2", "2.5", "4", "7"]))
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("r{}", self.names)
    }

    /// The outermost query, which drops columns or has results that are equal only within a tolerance.
    fn result(&mut self, depth: usize) -> String {
        let statistics = [
            "avg(x)",
            "avg(n)",
            "avg(m)",
            "avg(DISTINCT x)",
            "var_samp(x)",
            "var_pop(n)",
            "stddev(n)",
            "stddev_pop(x)",
            "covar_pop(x, n)",
            "median(x)",
            "percentile_cont(0.9) WITHIN GROUP (ORDER BY x)",
            "percentile_cont(0.25) WITHIN GROUP (ORDER BY n DESC)",
            "bool_and(n > 0)",
            "bool_or(x > 1)",
        ];
        match self.random.usize(..6) {
            0 => {
                let from = self.from(depth - 1);
                let filter = self.filter();
                let (key, group) = if self.random.bool() { ("k, ", " GROUP BY k") } else { ("", "") };
                let first = self.pick(&statistics);
                let second = self.pick(&statistics);
                let name = |call: &str| if call.starts_with("percentile") { PERCENTILE } else { "c" };
                let first = format!("{first} AS {}1", name(first));
                let second = format!("{second} AS {}2", name(second));
                format!("SELECT {key}{first}, {second} FROM {from} q{filter}{group}")
            }
            1 | 2 => format!("SELECT {} FROM {} q", self.some_columns().join(", "), self.from(depth)),
            3 => format!("SELECT count(*) AS c FROM {} q", self.from(depth)),
            _ => self.relation(depth),
        }
    }

    fn shuffled(&mut self) -> Vec<&'static str> {
        let mut columns = COLUMNS.to_vec();
        self.random.shuffle(&mut columns);
        columns
    }

    fn some_columns(&mut self) -> Vec<&'static str> {
        self.shuffled()[..self.random.usize(1..4)].to_vec()
    }

    fn order(&mut self, columns: &[&str]) -> String {
        let sorted = |column| format!("{column}{}", self.pick(&["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]));
        columns.iter().map(sorted).collect::<Vec<_>>().join(", ")
    }

    /// A relation as a subquery, or as a view of its own.
    fn from(&mut self, depth: usize) -> String {
        if depth == 0 || self.random.usize(..4) > 0 {
            return format!("({})", self.relation(depth));
        }
        let outer = std::mem::take(&mut self.streams);
        let sql = self.relation(depth);
        self.views.push(View { sql, streams: self.streams });
        self.streams |= outer;
        format!("v{}", self.views.len() - 1)
    }

    fn relation(&mut self, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.stream() };
        let may_join = self.joins < 3;
        match self.random.usize(..if may_join { 24 } else { 14 }) {
            0 | 1 => format!("SELECT {ALL} FROM {} q WHERE {}", self.from(depth), self.condition()),
            2 => self.projection(depth),
            3..=5 => self.aggregate(depth),
            6 => self.top(depth),
            7 => self.numbered(depth),
            8 | 9 => self.lagged(depth),
            10 => self.distinct(depth),
            11 => self.set(depth),
            12 | 13 => self.timed_total(depth),
            kind => {
                self.joins += 1;
                match kind {
                    14..=16 => self.join(depth),
                    17..=19 => self.subquery(depth),
                    20 => self.scalar(depth),
                    21 | 22 => self.timed_scalar(depth),
                    _ => self.cte(depth),
                }
            }
        }
    }

    fn stream(&mut self) -> String {
        let stream = self.random.usize(..STREAMS.len());
        self.streams |= 1 << stream;
        let n = if self.random.usize(..10) == 0 { "unnest(l) AS n" } else { "n" };
        let rows = format!("SELECT _seq AS id, k, {n}, x, m, t, _arrived_at AS a FROM {}", STREAMS[stream]);
        match self.random.usize(..3) {
            0 => format!("SELECT {ALL} FROM ({rows}) q WHERE {}", self.sliding()),
            _ => rows,
        }
    }

    fn sliding(&mut self) -> String {
        let time = self.pick(&["a", "a", "t"]);
        let length = self.interval();
        let compare = self.pick(&[">", ">", ">=", "<", "<="]);
        match self.random.usize(..12) {
            0 => format!("now() - {time} {compare} {length}"),
            1 => format!("{time} + {length} {compare} now()"),
            2 => format!("{time} BETWEEN now() - {length} - {} AND now() - {length}", self.interval()),
            3 => format!("{time} {compare} date_bin(INTERVAL '4 seconds', now() - {length})"),
            4 => format!("{time} {compare} now()"),
            5 => format!("{time} > now() - INTERVAL '9 seconds' AND (n > 1 OR t {compare} now() - {length})"),
            _ => format!("{time} {compare} now() - {length}"),
        }
    }

    fn plain_condition(&mut self) -> &'static str {
        let tests = ["n > 0", "n <> 1", "k = 'a'", "k IN ('a', 'b')", "x < 1.5", "m >= 1", "k IS NULL", "t <= a"];
        self.pick(&[&tests[..], &["(n < 2 OR k = 'b')", "n IS NOT NULL", "id % 2 = 0"]].concat())
    }

    /// A condition that reads no column. Most change as the test runs, whose clock starts at second 40 of a minute.
    fn clock_condition(&mut self) -> &'static str {
        self.pick(&[
            "extract(second FROM now()) BETWEEN 43 AND 48",
            "to_unixtime(now()) % 2 = 0",
            "now() > CAST('1970-01-12T13:46:45Z' AS TIMESTAMP)",
            "now() < CAST('1970-01-12T13:46:47Z' AS TIMESTAMP)",
            "extract(day FROM current_date) = 12",
        ])
    }

    fn timed_having(&mut self) -> String {
        let first = self.pick(&["", "count(*) = 0 AND ", "count(*) < 3 AND ", "count(*) > 0 AND ", "count(*) = 0 OR "]);
        format!(" HAVING {first}{}", self.clock_condition())
    }

    fn condition(&mut self) -> String {
        match self.random.usize(..6) {
            5 => format!("{} AND a > now() - {}", self.clock_condition(), self.interval()),
            0 | 1 => self.plain_condition().into(),
            2 => format!("{} AND {}", self.sliding(), self.plain_condition()),
            _ => self.sliding(),
        }
    }

    fn filter(&mut self) -> String {
        if self.random.bool() { format!(" WHERE {}", self.condition()) } else { String::new() }
    }

    /// A value for each column, from a list of choices for each.
    fn select(&mut self, choices: [&[&str]; 7]) -> String {
        let named = |(choices, name)| format!("{} AS {name}", self.pick(choices));
        choices.into_iter().zip(COLUMNS).map(named).collect::<Vec<_>>().join(", ")
    }

    fn projection(&mut self, depth: usize) -> String {
        if self.random.usize(..4) == 0 {
            return format!("SELECT id, k, n, x, m, unnest({HOP}) AS t, a FROM {} q", self.from(depth));
        }
        let columns = self.select([
            &["id", "id % 3"],
            &["k", "coalesce(k, 'z')", "upper(k)"],
            &["n", "n + 1", "CASE WHEN x > 1 THEN n ELSE -n END", "nullif(n, 1)"],
            &["x", "x * 2", "x + n"],
            &["m", "m + m"],
            &["t", "a", "date_bin(INTERVAL '3 seconds', t)"],
            &["a", "a", "a + INTERVAL '2 seconds'", "a - INTERVAL '3 seconds'", "date_bin(INTERVAL '3 seconds', a)"],
        ]);
        format!("SELECT {columns} FROM {} q", self.from(depth))
    }

    fn aggregate(&mut self, depth: usize) -> String {
        let keys: [&[&str]; 7] = [
            &["q.id"],
            &["q.k"],
            &["q.n"],
            &["q.x"],
            &["q.m"],
            &["date_bin(INTERVAL '4 seconds', q.t)"],
            &["date_bin(INTERVAL '3 seconds', q.a)", "date_trunc('second', q.a)", "q.a"],
        ];
        let calls: [&[&str]; 7] = [
            &["count(*)", "max(q.id)", "count(*) FILTER (WHERE q.x > 0)", "count(DISTINCT q.k)"],
            &["min(q.k)", "max(q.k)"],
            &["sum(q.n)", "min(q.n)", "count(q.n)", "sum(DISTINCT q.n)", "max(q.n) FILTER (WHERE q.k = 'a')"],
            &["sum(q.x)", "max(q.x)", "floor(avg(q.x))", "median(q.x)"],
            &["sum(q.m)", "min(q.m)"],
            &["min(q.t)", "max(q.t)"],
            &["min(q.a)", "max(q.a)"],
        ];
        let mut choices = calls;
        let mut group = Vec::new();
        let chosen = keys.map(|keys| [self.pick(keys)]);
        for (column, one_in) in [12, 2, 6, 15, 15, 6, 4].into_iter().enumerate() {
            if self.random.usize(..one_in) == 0 {
                choices[column] = &chosen[column];
                group.push(chosen[column][0]);
            }
        }
        let group = if group.is_empty() { String::new() } else { format!(" GROUP BY {}", group.join(", ")) };
        let (having, from) = match self.random.usize(..6) {
            0 => (" HAVING count(*) > 1".into(), self.from(depth)),
            1 => (" HAVING max(q.a) < now() - INTERVAL '2 seconds'".into(), self.from(depth)),
            2 => (self.timed_having(), self.recent(depth)),
            _ => (String::new(), self.from(depth)),
        };
        format!("SELECT {} FROM {from} q{}{group}{having}", self.select(choices), self.filter())
    }

    /// The rows of the last seconds, over which any use of the clock can be maintained.
    fn recent(&mut self, depth: usize) -> String {
        format!("(SELECT {ALL} FROM {} q WHERE a > now() - INTERVAL '7 seconds')", self.from(depth))
    }

    /// An aggregate that has a row for no input, under a condition on the clock.
    fn timed_total(&mut self, depth: usize) -> String {
        let results = "count(*) AS id, min(q.k) AS k, sum(q.n) AS n, max(q.x) AS x, sum(q.m) AS m, max(q.t) AS t";
        let total = format!("SELECT {results}, max(q.a) AS a FROM {} q", self.recent(depth));
        let clock = self.clock_condition();
        match self.random.usize(..4) {
            0 | 1 => total + &self.timed_having(),
            2 => format!("SELECT {ALL} FROM ({total}) q WHERE {clock}"),
            _ => format!("SELECT {ALL} FROM (SELECT *, {clock} AS is_due FROM ({total}) q) q WHERE is_due"),
        }
    }

    /// A scalar subquery with a condition on the clock in its HAVING.
    fn timed_scalar(&mut self, depth: usize) -> String {
        let left = self.recent(depth);
        let call = self.pick(&["count(*)", "count(r.x) + 1", "max(r.n)"]);
        let correlation = self.pick(&["", " WHERE r.k = l.k", " WHERE r.n = l.n"]);
        let rows = format!("SELECT {call} FROM {} r{correlation}", self.recent(0));
        let clock = self.clock_condition();
        let value = format!("({rows} HAVING {clock})");
        self.equivalents.push((value.clone(), format!("CASE WHEN {clock} THEN ({rows}) END")));
        format!("SELECT id, k, {value} AS n, x, m, t, a FROM {left} l")
    }

    fn top(&mut self, depth: usize) -> String {
        let columns = self.shuffled();
        let offset = self.pick(&["", "", " OFFSET 1"]);
        let order = self.order(&columns);
        let limit = self.random.usize(1..5);
        format!("SELECT {ALL} FROM {} q ORDER BY {order} LIMIT {limit}{offset}", self.from(depth))
    }

    fn partition(&mut self) -> &'static str {
        self.pick(&["", "PARTITION BY k ", "PARTITION BY k ", "PARTITION BY n, k "])
    }

    fn numbered(&mut self, depth: usize) -> String {
        let function = self.pick(&["row_number", "row_number", "rank", "dense_rank"]);
        let columns = if function == "row_number" { self.shuffled() } else { self.some_columns() };
        let window = format!("{function}() OVER ({}ORDER BY {})", self.partition(), self.order(&columns));
        let from = self.from(depth);
        let keep = self.pick(&["= 1", "<= 2", "< 4", "BETWEEN 2 AND 3"]);
        let n = self.pick(&["n", "CAST(place AS BIGINT) AS n"]);
        format!("SELECT id, k, {n}, x, m, t, a FROM (SELECT *, {window} AS place FROM {from} q) w WHERE place {keep}")
    }

    fn lagged(&mut self, depth: usize) -> String {
        let columns = self.shuffled();
        let order = if self.random.usize(..3) == 0 { self.order(&columns) } else { ALL.into() };
        let over = format!("OVER ({}ORDER BY {order})", self.partition());
        let depth = if self.random.bool() { 0 } else { depth };
        let from = self.from(depth);
        if self.random.usize(..3) == 0 {
            let length = self.interval();
            let seen = format!("lag(a) {over} AS seen");
            return format!("SELECT {ALL} FROM (SELECT *, {seen} FROM {from} q) w WHERE seen > a - {length}");
        }
        let n = self.pick(&["lag(q.n)", "lag(q.n, 2)", "lag(q.n, 1, 7)", "lead(q.n)", "lead(q.n, 3, -1)"]);
        let k = if self.random.bool() { "k".into() } else { format!("lag(q.k) {over} AS k") };
        format!("SELECT id, {k}, {n} {over} AS n, x, m, t, a FROM {from} q")
    }

    /// A relation with columns made constant, so that rows repeat.
    fn coarse(&mut self, depth: usize, columns: &str) -> String {
        format!("SELECT {columns} FROM {} q", self.from(depth))
    }

    fn coarse_columns(&mut self) -> String {
        let times = ["date_bin(INTERVAL '1 day', t)", "date_bin(INTERVAL '5 seconds', a)"];
        self.select([&["id * 0", "id % 2"], &["k"], &["n", "n * 0"], &["abs(x) * 0"], &["m - m"], &times, &times])
    }

    fn distinct(&mut self, depth: usize) -> String {
        let columns = self.coarse_columns();
        format!("SELECT DISTINCT {ALL} FROM ({}) q", self.coarse(depth, &columns))
    }

    fn set(&mut self, depth: usize) -> String {
        let operator = self.pick(&["UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT"]);
        let columns = if self.random.usize(..3) == 0 { ALL.into() } else { self.coarse_columns() };
        format!("{} {operator} {}", self.coarse(depth, &columns), self.coarse(depth, &columns))
    }

    /// A condition on the rows `l` and `r`, which may be an equality alone.
    fn matching(&mut self) -> String {
        let low = self.interval();
        let high = self.interval();
        let key = self.pick(&["l.k = r.k", "l.k = r.k", "l.n = r.n", "l.k = r.k AND l.n = r.n", "l.n + 1 = r.n"]);
        match self.random.usize(..12) {
            0 => format!("{key} AND l.x < r.x"),
            1 | 2 => format!("{key} AND r.a BETWEEN l.a AND l.a + {high}"),
            3 => format!("{key} AND r.a > l.a - {low} AND r.a < l.a + {high}"),
            4 => format!("{key} AND r.a <= l.a + {high}"),
            5 => format!("{key} AND r.t >= l.a - {low}"),
            6 => format!("{key} AND r.a > now() - {low}"),
            7 => self.pick(&["l.a = r.a", "l.n > r.n + 1", "l.k IS NOT DISTINCT FROM r.k"]).into(),
            8 => format!("{key} AND {}", self.clock_condition()),
            _ => key.into(),
        }
    }

    fn joined(&mut self, left: &str, right: &str) -> String {
        let columns = self.select([
            &["l.id", "r.id"],
            &["l.k", "r.k", "coalesce(l.k, r.k)"],
            &["l.n", "r.n"],
            &["l.x", "r.x"],
            &["l.m", "r.m"],
            &["l.t", "r.t", "r.a"],
            &["l.a", "l.a", "r.a"],
        ]);
        let kind = self.pick(&["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
        format!("SELECT {columns} FROM {left} l {kind} {right} r ON {}", self.matching())
    }

    fn join(&mut self, depth: usize) -> String {
        let other = self.random.usize(..=depth);
        let mut sides = [self.from(depth), self.from(other)];
        self.random.shuffle(&mut sides);
        self.joined(&sides[0], &sides[1])
    }

    fn cte(&mut self, depth: usize) -> String {
        let name = self.name();
        format!("WITH {name} AS ({}) {}", self.relation(depth), self.joined(&name, &name))
    }

    fn subquery(&mut self, depth: usize) -> String {
        let other = self.random.usize(..=depth);
        let left = self.from(depth);
        let right = self.from(other);
        let not = self.pick(&["", "NOT "]);
        let test = match self.random.usize(..6) {
            0 => format!("l.n {not}IN (SELECT r.n FROM {right} r)"),
            1 => format!("l.n {not}IN (SELECT r.n FROM {right} r WHERE l.k = r.k)"),
            _ => format!("{not}EXISTS (SELECT 1 FROM {right} r WHERE {})", self.matching()),
        };
        format!("SELECT {ALL} FROM {left} l WHERE {test}{}", self.pick(&["", "", "", " OR l.x > 1"]))
    }

    fn scalar(&mut self, depth: usize) -> String {
        let other = self.random.usize(..=depth);
        let left = self.from(depth);
        let right = self.from(other);
        let call = self.pick(&["max(r.n)", "count(*)", "sum(r.n)", "count(r.x) + 1"]);
        let value = format!("(SELECT {call} FROM {right} r{})", self.pick(&["", " WHERE r.k = l.k"]));
        match self.random.bool() {
            true => format!("SELECT {ALL} FROM {left} l WHERE l.n < {value}"),
            false => format!("SELECT id, k, {value} AS n, x, m, t, a FROM {left} l"),
        }
    }
}
