//! The time to launch one short kernel and wait for its stream.

use crate::raw;
use crate::report::{Report, Target};
use crate::work::{Work, base};
use cuda_launch::*;
use cuda_launch_tests::race::{race, time};

const WAITS: usize = 20;
const ROUNDS: usize = 201;

pub fn run(context: &Context, report: &mut Report) -> Result<()> {
    let (work, stream, bare) = (Work::new(context)?, context.stream()?, raw::Stream::new(context)?);
    let ours =
        || time(WAITS, &mut || work.ours(&stream, &base()).and_then(|_| stream.synchronize()));
    let raw = || time(WAITS, &mut || work.raw(&bare, &mut []).and_then(|()| bare.wait()));
    let standings = race(ROUNDS, vec![("raw", Box::new(raw)), ("ours", Box::new(ours))])?;
    println!("a launch and a synchronize, ns\n{standings}");
    let ratio = standings.median("ours") / standings.median("raw");
    report.add("synchronize_vs_raw", ratio, Target::None);
    Ok(())
}
