//! `check --violations`: every violation as a line of JSON.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use arrow::array::RecordBatch;
use stipule_engine::Changes;
use stipule_monitor::snapshot::StatusSnapshot;
use stipule_rules::Role;

use crate::output::answer::json_rows;

pub struct ViolationsFile {
    out: BufWriter<Box<dyn Write + Send>>,
    written: io::Result<()>,
}

impl ViolationsFile {
    pub fn create(path: &Path, inputs: &[&Path]) -> anyhow::Result<Self> {
        let is_input = path.canonicalize().is_ok_and(|own| {
            own.is_file() && inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == own))
        });
        ensure!(!is_input, "--violations {} would overwrite the input", path.display());
        let out: Box<dyn Write + Send> = match path.to_str() {
            Some("-" | "/dev/stdout") => Box::new(io::stdout()),
            _ => Box::new(File::create(path).with_context(|| format!("cannot create {}", path.display()))?),
        };
        Ok(Self { out: BufWriter::new(out), written: Ok(()) })
    }

    fn write_rows(&mut self, rows: &RecordBatch) {
        if self.written.is_ok() {
            self.written = json_rows(rows.schema_ref(), rows, |_, line| writeln!(self.out, "{line}"));
        }
    }

    pub fn write(&mut self, violations: &Changes) {
        self.write_rows(&violations.rows());
    }

    /// Adds the violations of window and query rules that stand at the end.
    pub fn finish(mut self, status_snapshot: &StatusSnapshot) -> io::Result<()> {
        let slo_status = status_snapshot
            .contracts
            .iter()
            .flat_map(|counts| &counts.loaded.views)
            .filter(|(role, _)| *role == Role::CurrentViolations);
        for rows in slo_status.flat_map(|(_, view)| status_snapshot.snapshot.get(*view).scan()) {
            self.write_rows(&rows.map_err(io::Error::other)?);
        }
        self.written.and_then(|()| self.out.flush())
    }
}
