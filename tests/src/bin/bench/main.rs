//! The library against hand-filled driver calls and against cudarc, on a real GPU.
//! docs/performance.md describes the method. The last line printed is JSON.

mod chain;
mod decode;
mod launches;
mod raw;

use cuda_launch::{Context, Result};
use cuda_launch_tests::race::Standings;

/// One figure of the report.
struct Figure {
    key: &'static str,
    value: f64,
    target: Target,
}

enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

#[derive(Default)]
struct Report(Vec<Figure>);

impl Report {
    /// Adds the time of one contender over another's.
    fn ratio(
        &mut self,
        key: &'static str,
        standings: &Standings,
        [over, under]: [&str; 2],
        target: Target,
    ) {
        self.0.push(Figure {
            key,
            value: standings.median(over) / standings.median(under),
            target,
        });
    }

    /// Prints `standings`, and adds ours over raw.
    fn against_raw(&mut self, key: &'static str, standings: &Standings, at_most: f64) {
        println!("{key}, ns\n{standings}");
        self.ratio(key, standings, ["ours", "raw"], Target::AtMost(at_most));
    }
}

fn main() -> Result<()> {
    let context = Context::primary(0)?;
    println!("{}, CUDA {}\n", context.device().name()?, context.driver_version());
    let mut report = Report::default();
    launches::run(&context, &mut report)?;
    chain::run(&context, &mut report)?;
    decode::run(&context, &mut report)?;

    for Figure { key, value, target } in &report.0 {
        let verdict = |is_met: bool| if is_met { "met" } else { "MISSED" };
        match target {
            Target::AtMost(bound) => {
                println!("{key:30}{value:7.3}  at most {bound}: {}", verdict(value <= bound))
            }
            Target::AtLeast(bound) => {
                println!("{key:30}{value:7.3}  at least {bound}: {}", verdict(value >= bound))
            }
            Target::None => println!("{key:30}{value:7.3}"),
        }
    }
    let fields: Vec<String> =
        report.0.iter().map(|figure| format!("\"{}\": {:.4}", figure.key, figure.value)).collect();
    println!("{{{}}}", fields.join(", "));
    Ok(())
}
