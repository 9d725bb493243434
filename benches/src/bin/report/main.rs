//! Runs the comparison, and writes its tables and chart for `docs/performance.md` and the README.
//!
//! With an argument it runs only the jobs whose names contain it, and writes nothing.

mod chart;
mod tails;

use std::ops::RangeInclusive;
use std::path::Path;
use std::{env, fs, io};

use catraca_bench::{Contender, Job, Spread, Timer, jobs, median};

const RUNS: usize = 5;
const ROUNDS: usize = 5;
const SECONDS_A_TIMING: f64 = 0.025;

/// Each contender's nanoseconds a call, on one thread and on two.
type Run = Vec<[f64; 2]>;

struct Row<'a> {
    job: &'a Job,
    timers: Vec<Timer>,
    runs: Vec<Run>,
}

impl<'a> Row<'a> {
    fn new(job: &'a Job) -> Self {
        Self {
            job,
            timers: job.contenders.iter().map(|contender| (contender.set_up)()).collect(),
            runs: Vec::new(),
        }
    }

    /// The contenders take turns, so that the machine's moods fall on all of them alike.
    fn run(&mut self) {
        let [one, two] = [1, 2].map(|threads| {
            let time = |timer: &Timer, calls: u64| timer(threads, calls).as_secs_f64() / calls as f64;
            // A table that grows is timed over its whole growth, however long that takes.
            let is_whole = self.job.name.starts_with("A new key");
            let calls =
                |timer| if is_whole { 1_000_000 } else { (SECONDS_A_TIMING / time(timer, 50_000)) as u64 };
            let mut samples: Vec<_> =
                self.timers.iter().map(|timer| (timer, calls(timer), Vec::new())).collect();
            for _ in 0..if is_whole { 3 } else { ROUNDS } {
                samples.iter_mut().for_each(|(timer, calls, times)| times.push(time(timer, *calls) * 1e9));
            }
            samples.into_iter().map(|(_, _, times)| median(times)).collect::<Vec<f64>>()
        });
        self.runs.push(one.into_iter().zip(two).map(<[f64; 2]>::from).collect());
    }

    /// The time of the fastest of these contenders over ours.
    fn ratios(&self, peers: RangeInclusive<usize>) -> [Spread; 2] {
        let fastest =
            |run: &Run, at: usize| run[peers.clone()].iter().map(|times| times[at]).fold(f64::MAX, f64::min);
        [0, 1].map(|at| Spread::of(self.runs.iter().map(|run| fastest(run, at) / run[0][at])))
    }

    fn rivals(&self) -> String {
        let rivals = self.job.contenders.iter().skip(1).take(self.job.rivals);
        rivals.map(|rival| rival.name).collect::<Vec<_>>().join(", ")
    }

    fn lines(&self) -> String {
        let line = |(at, contender): (usize, &Contender)| {
            let [one, two] =
                [0, 1].map(|threads| median(self.runs.iter().map(|run| run[at][threads]).collect()));
            let [by_one, by_two] = self.ratios(at..=at);
            match at {
                0 => format!("| **{}** | **catraca** | **{one:.1}** | **{two:.1}** | | |\n", self.job.name),
                _ => format!("| | {} | {one:.1} | {two:.1} | {by_one} | {by_two} |\n", contender.name),
            }
        };
        self.job.contenders.iter().enumerate().map(line).collect()
    }
}

/// The README's table.
fn headlines(rows: &[Row]) -> String {
    const JOBS: [&str; 7] = [
        "Bucket, admit",
        "Keyed, 1,000 integers",
        "Keyed, 1 million texts",
        "Four keyed limits",
        "Sliding window",
        "In flight, acquire and drop",
        "Breaker, a success",
    ];
    let line = |row: &Row| {
        let [one, two] = row.ratios(1..=row.job.rivals).map(|ratio| ratio.median);
        format!("| {} | {} | {one:.1}× | {two:.1}× |\n", row.job.name, row.rivals())
    };
    let lines = JOBS.iter().filter_map(|name| rows.iter().find(|row| row.job.name == *name)).map(line);
    "| Job | Peer | 1 thread | 2 threads |\n|---|---|--:|--:|\n".to_owned() + &lines.collect::<String>()
}

/// Replaces what stands between `<!-- name -->` and `<!-- /name -->`.
fn fill(page: &str, name: &str, text: &str) -> io::Result<String> {
    let (open, close) = (format!("<!-- {name} -->\n"), format!("<!-- /{name} -->"));
    let parts = page.split_once(&open).and_then(|(before, rest)| Some((before, rest.split_once(&close)?.1)));
    let (before, after) =
        parts.ok_or_else(|| io::Error::other(format!("the page has no `{name}` section")))?;
    Ok(format!("{before}{open}{text}{close}{after}"))
}

fn main() -> io::Result<()> {
    catraca::DefaultClock::init();
    let filter = env::args().nth(1);
    let wanted = |name: &str| filter.as_ref().is_none_or(|filter| name.contains(filter));
    let jobs = jobs::all();
    let mut rows: Vec<Row> = jobs.iter().filter(|job| wanted(&job.name)).map(Row::new).collect();
    // A job's runs are apart in time, so that their range shows the machine's moods.
    (0..RUNS).for_each(|_| rows.iter_mut().for_each(Row::run));
    let table: String = rows.iter().map(Row::lines).collect();
    print!("{table}");
    let [flood, fairness] = [("Flood", tails::flood as fn() -> String), ("Fairness", tails::fairness)]
        .map(|(name, run)| if wanted(name) { run() } else { String::new() });
    print!("{flood}{fairness}");
    if filter.is_some() {
        return Ok(());
    }
    let head =
        "| Job | Limiter | ns, 1 thread | ns, 2 threads | Ratio, 1 | Ratio, 2 |\n|---|---|--:|--:|--:|--:|\n";
    let table = head.to_owned() + &table;
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let mut page = fs::read_to_string(docs.join("performance.md"))?;
    for (name, text) in [("jobs", table), ("flood", flood), ("fairness", fairness)] {
        page = fill(&page, name, &text)?;
    }
    fs::write(docs.join("performance.md"), page)?;
    let readme = docs.join("../README.md");
    fs::write(&readme, fill(&fs::read_to_string(&readme)?, "headlines", &headlines(&rows))?)?;
    fs::write(docs.join("performance.svg"), chart::draw(&rows))
}
