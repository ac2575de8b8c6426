//! DataFusion's own answer over all rows. It shares no planning, function or decoding with the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{
    ArrayRef, Decimal128Array, Float64Array, Int64Array, ListArray, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::Int64Type;
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{ColumnarValue, LogicalPlan, Volatility, create_udf};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};
use stipule_decode::Micros;
use stipule_decode::stream::timestamp_type;

use super::Message;
use super::queries::{HOP, STREAMS, View};

pub struct Oracle {
    context: SessionContext,
    tables: [Arc<MemTable>; 2],
    /// By the set of streams whose least frontier it is.
    clocks: Arc<[AtomicI64; 4]>,
}

fn table(messages: &[Message]) -> RecordBatch {
    let each = || messages.iter();
    let times = |time: fn(&Message) -> Option<Micros>| {
        Arc::new(each().map(time).collect::<TimestampMicrosecondArray>().with_timezone("UTC")) as ArrayRef
    };
    let cents: Decimal128Array = each().map(|message| message.cents.map(i128::from)).collect();
    let columns: [(_, ArrayRef); 8] = [
        ("k", Arc::new(each().map(|message| message.k).collect::<StringArray>())),
        ("n", Arc::new(each().map(|message| message.n).collect::<Int64Array>())),
        ("x", Arc::new(each().map(|message| message.x).collect::<Float64Array>())),
        ("m", Arc::new(cents.with_precision_and_scale(10, 2).unwrap())),
        ("t", times(|message| message.t)),
        ("l", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(each().map(|message| message.l.clone())))),
        ("_arrived_at", times(|message| Some(message.arrival))),
        ("_seq", Arc::new(each().map(|message| Some(message.seq)).collect::<Int64Array>())),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

impl Oracle {
    pub fn new() -> Self {
        let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        // That rule moves a condition on the clock below an aggregate, and so has the very fault that is looked for.
        assert!(context.remove_optimizer_rule("push_down_filter"));
        let tables = STREAMS.map(|name| {
            let rows = Arc::new(MemTable::try_new(table(&[]).schema(), vec![Vec::new()]).unwrap());
            context.register_table(name, rows.clone()).unwrap();
            rows
        });
        let clocks = Arc::<[AtomicI64; 4]>::default();
        for streams in 1..4 {
            let clocks = clocks.clone();
            let now = move |_: &[ColumnarValue]| {
                let now = clocks[streams].load(Ordering::Relaxed);
                Ok(ScalarValue::TimestampMicrosecond(Some(now), Some("UTC".into())).into())
            };
            // Volatile, so that one plan serves every step.
            let name = format!("now{streams}");
            context.register_udf(create_udf(&name, Vec::new(), timestamp_type(), Volatility::Volatile, Arc::new(now)));
        }
        Self { context, tables, clocks }
    }

    /// The plan of the last view, with the others as its CTEs.
    pub async fn plan(&self, views: &[View], equivalents: &[(String, String)]) -> Result<LogicalPlan> {
        let latest = "date_bin(INTERVAL '3 seconds', t)";
        let hop = format!("CASE WHEN t IS NOT NULL THEN make_array({latest}, {latest} - INTERVAL '3 seconds') END");
        let named = |(number, view): (usize, &View)| {
            let sql = equivalents.iter().rev().fold(view.sql.clone(), |sql, (ours, theirs)| sql.replace(ours, theirs));
            let sql = sql.replace("current_date", "CAST(now() AS DATE)");
            format!("v{number} AS ({})", sql.replace("now()", &format!("now{}()", view.streams)).replace(HOP, &hop))
        };
        let named: Vec<_> = views.iter().enumerate().map(named).collect();
        let sql = format!("WITH {} SELECT * FROM v{}", named.join(", "), views.len() - 1);
        self.context.sql(&sql).await?.into_optimized_plan()
    }

    pub async fn run(
        &self,
        plan: &LogicalPlan,
        messages: &[Vec<Message>; 2],
        now: [Micros; 2],
    ) -> Result<Vec<RecordBatch>> {
        for (rows, messages) in self.tables.iter().zip(messages) {
            *rows.batches[0].write().await = vec![table(messages)];
        }
        for (clock, now) in self.clocks[1..].iter().zip([now[0], now[1], now[0].min(now[1])]) {
            clock.store(now, Ordering::Relaxed);
        }
        let plan = DefaultPhysicalPlanner::default().create_physical_plan(plan, &self.context.state()).await?;
        datafusion::physical_plan::collect(plan, self.context.task_ctx()).await
    }
}
