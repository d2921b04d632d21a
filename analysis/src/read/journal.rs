//! Reads our own journal. A damaged line loses only itself, because later runs must be able to go on from the rest.

use super::notices::Notices;
use super::{ReadError, json_cause, lines, placebos};
use crate::journal::{VERSION, header_version};
use crate::record::{Record, Run};
use std::collections::HashMap;
use std::path::Path;

pub(super) fn parse(path: &Path, text: &str, notices: &mut Notices) -> Result<Vec<Run>, ReadError> {
    let mut runs = Runs::default();
    for (number, line) in lines(text) {
        match serde_json::from_str(line) {
            Ok(Record::Run(start)) => {
                let run = runs.named(start.run);
                run.start = start;
                run.experiments.clear();
                run.traces.clear();
            }
            Ok(Record::Experiment(experiment)) if experiment.speedup > 100 => {
                notices.skipped(number, || format!("a speedup of {}% is impossible", experiment.speedup));
            }
            Ok(Record::Experiment(mut experiment)) => {
                experiment.points.shrink_to_fit();
                runs.named(experiment.run).experiments.push(experiment);
            }
            Ok(Record::Trace(trace)) => runs.named(trace.run).traces.push(trace),
            Ok(Record::Summary(summary)) => {
                let run = runs.named(summary.run);
                run.summary = summary;
            }
            Err(error) => match header_version(line) {
                Some(found) if found > VERSION.into() => {
                    return Err(ReadError::Newer { path: path.to_owned(), line: number, found });
                }
                Some(_) => {}
                None if error.is_eof() => notices.cut_off(number),
                None => notices.skipped(number, || json_cause(&error)),
            },
        }
    }
    runs.list.iter_mut().for_each(|run| run.placebos = placebos::judge(run));
    Ok(runs.list)
}

/// The runs of one journal, whose records may be interleaved.
#[derive(Default)]
struct Runs {
    list: Vec<Run>,
    positions: HashMap<u64, usize>,
}

impl Runs {
    fn named(&mut self, id: u64) -> &mut Run {
        let position = *self.positions.entry(id).or_insert(self.list.len());
        if position == self.list.len() {
            let mut run = Run::default();
            (run.start.run, run.summary.run) = (id, id);
            // If its opening record was lost, this keeps the run in its place in time.
            run.start.started_unix_ns = self.list.last().map_or(0, |last| last.start.started_unix_ns);
            self.list.push(run);
        }
        &mut self.list[position]
    }
}
