//! Floods every row of both policies, and each rule that they lack, from two threads, and checks what each let through.

mod flood;
mod manual_clock;
mod other_rules;
#[path = "../policies/mod.rs"]
mod policies;
mod real_clock;

use std::process::ExitCode;

fn main() -> ExitCode {
    catraca::DefaultClock::init();
    let mut rows: Vec<flood::Row> =
        [real_clock::rows(), manual_clock::rows(), other_rules::rows()].into_iter().flatten().collect();
    rows.sort_by_key(|row| (row.id.starts_with('R'), &row.id[..1], row.id.len(), row.id));
    println!(
        "{:<4} {:<50} {:<7} {:>10} {:>9} {:>13} {:>12}",
        "row", "documented figure", "clock", "offered", "admitted", "allowed", "ns/decision"
    );
    for row in &rows {
        let (least, most) = (row.allowed.start(), row.allowed.end());
        let allowed = if least == most { most.to_string() } else { format!("{least} to {most}") };
        let verdict = if row.holds() { "" } else { "  WRONG" };
        let flood::Row { id, figure, clock, tally, .. } = row;
        println!(
            "{id:<4} {figure:<50} {clock:<7} {:>10} {:>9} {allowed:>13} {:>12.0}{verdict}",
            tally.offered,
            tally.admitted,
            tally.nanos_each()
        );
    }
    let wrong = rows.iter().filter(|row| !row.holds()).count();
    println!("\n{} of {} limits let the right number through", rows.len() - wrong, rows.len());
    if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
