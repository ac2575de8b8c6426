//! Random contracts and traffic, through random edits, reloads, restarts, crashes, downtime and retention. Whatever no
//! edit touched must equal a run that had the last contracts from the start and was never interrupted.
//!
//! `STIPULE_LIVES` sets how many lives are run, and `STIPULE_SEED` the seed of the first.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use stipule_source::Message;

use super::{START, Server, TICK, message, on_deep_stack};
use crate::time::SECOND;

/// In seconds. Nothing happens in the last window, after which every objective must stand as if nothing had.
const LAST_EVENT: i64 = 1_800;
const END: i64 = LAST_EVENT + 700;

/// A part of the contracts that can be written in several ways.
struct Part {
    ways: &'static [&'static str],
    /// The rules whose counts start anew when it changes, and the objectives whose incidents may then differ.
    restarts: &'static [&'static str],
    sways: &'static [&'static str],
}

const fn part(
    ways: &'static [&'static str],
    restarts: &'static [&'static str],
    sways: &'static [&'static str],
) -> Part {
    Part { ways, restarts, sways }
}

/// Each `$` takes one of [`PARTS`], in order.
const CONTRACTS: &str = "
name: customers
source: {envelope: upsert}
primary_key: [id]
schema: [{name: id, type: bigint}, {name: tier, type: string$}]
views: [{name: tiers, sql: 'SELECT count(*) AS n, max(id) AS newest FROM customers'}]
---
name: orders
owner: $
schema:
- {name: id, type: bigint$}
- {name: customer, type: bigint$}
- {name: amount, type: int$$}
- {name: status, type: string, enum: $}
- {name: email, type: string, format: email$}
- {name: region, type: string$}
$
rules:
- {name: paid, where: status = 'paid', check: amount > 0 OR email = 'x'$}
- {name: usual, check: avg(amount) < $, by: [region]}
- {name: none_lost, query: SELECT email FROM orders WHERE status = 'gone'$}
$
sla:
  freshness: $
  volume: {max: $}
  $
views:
- {name: by_status, sql: 'SELECT status, count(*) AS n, sum(amount) AS total FROM orders GROUP BY status'}
- {name: by_rule, sql: \"SELECT count(*) AS n FROM violations WHERE rule IN ('email.format', 'none_lost')\"}
- {name: regions, sql: 'SELECT region, max(email) AS email FROM orders GROUP BY region'}
- {name: seen, sql: 'SELECT observed, payload FROM violations'}
- {name: extreme, sql: 'SELECT $(amount) AS amount FROM orders'}
";

const EMAIL: usize = 7;
const REGION: usize = 8;

const PARTS: [Part; 18] = [
    part(&["", ", pii: true"], &[], &[]),
    part(&["checkout", "payments"], &[], &[]),
    part(&[", unique: {within: 5 minutes}", ", unique: {within: 12 minutes}", ""], &["id.unique"], &["sla.uniqueness"]),
    part(
        &["", ", references: customers.id", ", references: {field: customers.id, grace: 20 seconds}"],
        &["customer.references"],
        &[],
    ),
    part(&[", range: [0, 100]", ", range: [0, 500]", ""], &["amount.range"], &["sla.validity"]),
    part(&[", max_null_rate: 5%", ", max_null_rate: 20%"], &[], &["amount.null_rate"]),
    part(&["[placed, paid]", "[paid, placed]"], &[], &[]),
    part(&["", ", pii: true"], &[], &[]),
    part(&["", ", pii: true"], &[], &[]),
    part(&["", "- {name: coupon, type: string}"], &["coupon.type"], &[]),
    part(&[", severity: info", ", threshold: 90%"], &[], &["paid"]),
    part(&["60", "90"], &[], &["usual"]),
    part(&["", ", severity: critical"], &[], &["none_lost"]),
    part(&["", "- {name: few, check: count(*) < 230, window: 15 minutes}"], &["few"], &[]),
    part(&["3 minutes", "4 minutes"], &[], &["sla.freshness"]),
    part(&["200", "400"], &[], &["sla.volume"]),
    part(&["", "uniqueness: {target: 95%, resolve_after: 1 minute}"], &["sla.uniqueness"], &["id.unique"]),
    part(&["max", "min"], &["extreme"], &[]),
];

fn contracts(ways: &[usize]) -> String {
    let fillings = PARTS.iter().zip(ways).map(|(part, way)| part.ways[*way]).chain([""]);
    CONTRACTS.split('$').zip(fillings).flat_map(<[&str; 2]>::from).collect()
}

/// Steady traffic, in which each kind of fault comes for a while or not at all.
fn traffic(rng: &mut Rng) -> [(&'static str, Vec<Vec<Message>>); 2] {
    let mut spell = |length: std::ops::Range<i64>| {
        let start = rng.i64(-200..END + 600);
        start..start + rng.i64(length)
    };
    let [large, null, repeat, unknown, bad_email, drift, gone] = [(); 7].map(|()| spell(20..400));
    let silence = spell(320..500);
    // Of two copies that are read at once from two partitions, either may be the first.
    let back = rng.i64(TICK..200);
    let (mut orders, mut customers) = (vec![Vec::new(); rng.usize(1..=3)], Vec::new());
    let mut id = 0;
    for second in (-300..END).filter(|second| second.rem_euclid(TICK) != 0) {
        if second.rem_euclid(45) == 1 || customers.is_empty() {
            customers.push(message(second as f64, &json!({"id": customers.len(), "tier": "gold"})));
        }
        if silence.contains(&second) || (rng.u8(..4) > 0 && second.rem_euclid(30) != 5) {
            continue;
        }
        id += 1;
        let mut during = |spell: &std::ops::Range<i64>| spell.contains(&second) && rng.u8(..4) > 0;
        let is_large = during(&large);
        let mut order = json!({
            "id": if during(&repeat) { id - back } else { id },
            "customer": customers.len() - 1 + if during(&unknown) { 1 } else { 0 },
            "amount": if during(&null) { Value::Null } else { json!(if is_large { 700 - 1_400 * (id % 5 / 4) } else { id % 90 + 1 }) },
            "status": if during(&gone) { "gone" } else { ["placed", "paid"][id as usize % 2] },
            "email": format!("secret-mail-{id}{}", if during(&bad_email) { "" } else { "@example.com" }),
            "region": if is_large { "secret-region" } else { ["north", "south"][id as usize % 3 % 2] },
        });
        for field in ["coupon", "note"].into_iter().filter(|_| during(&drift)) {
            order[field] = json!("x");
        }
        let mut order = message(second as f64, &order);
        order.headers =
            vec![("authorization".into(), "secret-token".into()), ("X-Region".into(), "secret-region".into())];
        let partition = rng.usize(..orders.len());
        orders[partition].push(order);
    }
    [("orders", orders), ("customers", vec![customers])]
}

#[derive(Default)]
struct Life {
    ways: Vec<usize>,
    /// By rule or view, the second from which it is as it will be at the end.
    restarted: BTreeMap<&'static str, i64>,
    swayed: BTreeSet<&'static str>,
    has_retention: bool,
    story: Vec<String>,
}

impl Life {
    fn edit(&mut self, rng: &mut Rng, second: i64) {
        let place = if rng.u8(..5) == 0 { [EMAIL, REGION][rng.usize(..2)] } else { rng.usize(..PARTS.len()) };
        let part = &PARTS[place];
        self.ways[place] = (self.ways[place] + rng.usize(1..part.ways.len())) % part.ways.len();
        self.restarted.extend(part.restarts.iter().map(|id| (*id, second)));
        self.swayed.extend(part.sways.iter().chain(part.restarts));
        self.story.push(format!("{second}: part {place} becomes {:?}", part.ways[self.ways[place]]));
    }

    fn load(&mut self, server: &mut Server) {
        server.told.clear();
        server.load(&contracts(&self.ways));
        self.find_no_secret(server);
    }

    fn find_no_secret(&self, server: &mut Server) {
        let marked = [(EMAIL, "secret-mail"), (REGION, "secret-region")].into_iter();
        let secrets = marked.filter(|(place, _)| self.ways[*place] == 1).map(|(_, secret)| secret);
        let everything = server.everything();
        for secret in secrets.chain(["secret-token"]) {
            let line = everything.lines().find_map(|line| Some((line, line.find(secret)?)));
            let shown = line.map(|(line, at)| (&line[..30], &line[at.saturating_sub(200)..at + secret.len()]));
            assert_eq!(shown, None, "{:#?}", self.story);
        }
    }

    fn event(&mut self, server: &mut Server, rng: &mut Rng) {
        let second = server.second();
        let back_at = (second + TICK * rng.i64(0..90)).min(LAST_EVENT);
        let kind = rng.u8(..6);
        self.story.push(format!("{second}: event {kind}, back at {back_at}"));
        match kind {
            0..=2 => (0..rng.usize(1..4)).for_each(|_| self.edit(rng, second)),
            3 => {
                server.stop();
                server.run_until(back_at);
                (0..rng.usize(..3)).for_each(|_| self.edit(rng, second));
            }
            4 => {
                server.checkpoint();
                server.run_until((second + TICK * rng.i64(1..6)).min(back_at));
                server.running = None;
                server.run_until(back_at);
            }
            _ => {
                self.has_retention = true;
                let age = START + (second - rng.i64(0..600)) * SECOND;
                for log in server.cluster.lock().topics.get_mut("orders").unwrap() {
                    log.first = log.first.max(log.messages.partition_point(|message| message.at < age));
                }
                return;
            }
        }
        self.load(server);
        // It stops again with its backlog, or its look back, half read.
        if rng.bool() {
            server.look_back(rng.usize(1..3));
            server.read(rng.usize(1..40));
            server.stop();
            self.story.push("and stops at once".into());
            self.load(server);
        }
    }

    fn compare(&self, server: &mut Server, steady: &mut Server) {
        let restarted = |id: &Value| self.restarted.get(id.as_str().unwrap_or_default()).copied();
        // What starts anew cannot read what retention has removed.
        let may_lack = |id: &Value| self.has_retention && (restarted(id).is_some() || id == "sla.uniqueness");
        let mut same = |name: &str, columns: &str, wanted: &dyn Fn(&Value) -> bool| {
            let found = server.select(name, columns, wanted);
            let expected = steady.select(name, columns, wanted);
            let only_in = |a: &Value, b: &Value| {
                let rows = a.as_array().unwrap().iter().filter(|row| !b.as_array().unwrap().contains(row));
                Value::from_iter(rows.cloned())
            };
            let extra = only_in(&found, &expected);
            let missing = only_in(&expected, &found);
            assert!(found == expected, "{name}: {columns}\nhas {extra}\nlacks {missing}\n{:#?}", self.story);
        };
        same("contracts", "contract messages", &|_| true);
        same("rules", "contract rule checked violations", &|row| restarted(&row["rule"]).is_none());
        same("slos", "contract slo status value checked failed", &|row| !may_lack(&row["slo"]));
        same("history", "rule minute violations", &|row| restarted(&row["rule"]).is_none());
        same("traffic", "contract minute messages bytes", &|_| true);
        same("profiles", "contract field period_start messages nulls distinct_values", &|row| row["field"] != "coupon");
        same("schema_drift", "field messages first_seen", &|row| row["field"] != "coupon" || self.ways[9] == 1);
        same("violations", "rule kafka_partition kafka_offset", &|row| {
            let arrived_at = row["arrived_at"]
                .as_str()
                .map(|at| chrono::DateTime::parse_from_rfc3339(at).unwrap().timestamp_micros());
            let is_later = |second: i64| arrived_at.is_none_or(|at| at > START + second * SECOND);
            restarted(&row["rule"]).is_none_or(is_later) && !may_lack(&row["rule"])
        });
        if self.restarted.keys().all(|id| !id.contains('.') || *id == "coupon.type") {
            same("contracts", "contract invalid_messages", &|_| true);
        }
        for view in ["tiers", "by_status", "by_rule", "regions", "extreme"] {
            if !self.restarted.contains_key(view) {
                assert_eq!(server.rows("public", view), steady.rows("public", view), "{view}\n{:#?}", self.story);
            }
        }
        let breached = steady.select("slos", "slo", |row| row["status"] == "breached");
        let is_green =
            |row: &Value| row["status"] == "ok" && breached.as_array().unwrap().contains(&json!([row["slo"]]));
        let green = server.select("slos", "slo", |row| row["contract"] == "orders" && is_green(row));
        assert_eq!(green, json!([]), "{:#?}", self.story);
        let [found, expected] = [server, steady].map(|server| {
            let mut incidents = server.incidents();
            incidents.retain(|(slo, ..)| !self.swayed.contains(slo.as_str()));
            // Either run may be judged between two ticks. Only a message or a deadline gives a start that is exact.
            let tick_of = |second: i64| (second + TICK - 1).div_euclid(TICK) * TICK;
            for (slo, started_at, met_at) in &mut incidents {
                if ["usual", "few", "none_lost", "sla.volume"].contains(&slo.as_str()) {
                    *started_at = tick_of(*started_at);
                }
                *met_at = met_at.map(tick_of);
            }
            incidents
        });
        assert_eq!(found, expected, "{:#?}", self.story);
    }
}

fn live(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let topics = traffic(&mut rng);
    let ways = PARTS.iter().map(|part| rng.usize(..part.ways.len())).collect();
    let mut life = Life { ways, story: vec![format!("seed {seed}")], ..Life::default() };
    life.ways[EMAIL] = 0;
    life.ways[REGION] = 0;
    let mut server = Server::new(topics.clone(), rng.u64(..));
    life.load(&mut server);
    loop {
        let next = server.second() + TICK * rng.i64(1..70);
        if next > LAST_EVENT {
            break;
        }
        server.run_until(next);
        life.event(&mut server, &mut rng);
    }
    server.run_until(END);
    life.find_no_secret(&mut server);

    let mut steady = Server::new(topics, rng.u64(..));
    steady.load(&contracts(&life.ways));
    steady.run_until(END);
    life.compare(&mut server, &mut steady);
}

#[test]
fn what_no_edit_touched_equals_an_uninterrupted_run() {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("STIPULE_SEED", 0);
    let lives = number("STIPULE_LIVES", 6);
    let fails = |seed: &u64| {
        let seed = *seed;
        std::panic::catch_unwind(|| on_deep_stack(move || live(seed))).is_err()
    };
    assert_eq!((first..first + lives).filter(fails).collect::<Vec<_>>(), [0_u64; 0], "these seeds fail");
}
