//! The public interface of the bounds analysis.

use super::code::{Cause, Code};
use super::symbols::Symbols;
use super::walk::Walk;
use crate::judge::finding::Place;
use crate::read::module::Kernel;
use std::fmt;
use std::ops::Range;

/// How many iterations of each loop are run one by one, if induction alone lost track of a register.
const UNROLLED_ITERATIONS: usize = 34;
/// A range of this many bytes suggests an index that is bounded only by its type, so unrolling is tried.
const SUSPICIOUS_BYTES: i64 = 1 << 31;

/// A kernel's address arithmetic, from [`Kernel::bounds`].
#[derive(Clone, Debug)]
pub struct Bounds {
    pub(super) code: Result<Code, Unbounded>,
}

/// The dimensions and the arguments of one launch.
#[derive(Clone, Copy, Debug)]
pub struct LaunchValues<'a> {
    /// The blocks along each axis.
    pub grid: [u32; 3],
    /// The threads of a block along each axis.
    pub block: [u32; 3],
    /// The bytes of each argument.
    pub arguments: &'a [&'a [u8]],
    /// The parameter and the byte offset of each 8-byte word that holds an address. The bytes of these words
    /// are not read: the result holds for all addresses that are not null and are below 2<sup>62</sup>.
    pub pointers: &'a [(usize, usize)],
}

/// Bytes that a launch may read, or may write.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reach {
    /// The address that the bytes are counted from.
    pub base: Base,
    /// The offsets from the base, which may be negative. The range is never empty.
    pub bytes: Range<i64>,
    /// True for the bytes that may be written, and false for those that may be read. An atomic operation counts
    /// only as a write.
    pub writes: bool,
}

/// An address that a launch is given.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Base {
    /// One of [`LaunchValues::pointers`].
    Argument {
        /// The parameter's position.
        parameter: usize,
        /// The pointer's byte offset in the parameter, which is 0 unless the parameter is a struct.
        offset: usize,
    },
    /// The module's `.global` or `.const` variable with this name.
    Variable(String),
}

/// Why the bytes that a launch touches are not known. `Display` gives a phrase to put after the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unbounded {
    /// The instruction at which the proof failed, or the kernel's signature if the proof took too many steps.
    pub place: Place,
    pub(super) cause: Cause,
}

impl Kernel<'_> {
    /// Prepares the kernel, with all that it calls, for [`Bounds::reach`].
    ///
    /// ```
    /// use cuda_launch_ptx::{LaunchValues, Module};
    ///
    /// let module = Module::read(".target sm_90 .entry clear(.param .u64 to, .param .u32 len) {
    ///     .reg .u64 a; .reg .u32 i, n; .reg .pred inside;
    ///     ld.param.u64 a, [to]; ld.param.u32 n, [len]; mov.u32 i, %tid.x;
    ///     setp.lt.u32 inside, i, n; mad.wide.u32 a, i, 4, a; @inside st.global.u32 [a], 0; }")?;
    /// let bounds = module.kernel("clear").unwrap().bounds();
    /// let (arguments, pointers) = (&[&[0; 8][..], &100_u32.to_le_bytes()], &[(0, 0)]);
    /// let launch = LaunchValues { grid: [1; 3], block: [128, 1, 1], arguments, pointers };
    /// assert_eq!(bounds.reach(&launch).unwrap()[0].bytes, 0..400);
    /// # Ok::<(), cuda_launch_ptx::Error>(())
    /// ```
    pub fn bounds(self) -> Bounds {
        Bounds { code: super::inlining::inline(self).and_then(super::slicing::slice) }
    }
}

impl Bounds {
    /// Every byte of global, generic or `.const` memory that one launch may read or write, whatever
    /// memory holds.
    ///
    /// Each base has at most one range that is read and one that is written, and they are sorted by base.
    /// A range may include bytes that no thread touches. Shared, local and parameter memory is left out.
    /// The proof is tried at most twice, and each try gives up after 400,000 steps.
    pub fn reach(&self, launch: &LaunchValues<'_>) -> Result<Vec<Reach>, Unbounded> {
        let code = self.code.as_ref().map_err(Unbounded::clone)?;
        if launch.grid.contains(&0) || launch.block.contains(&0) {
            return Ok(Vec::new());
        }
        let attempt = |unrolled| {
            let symbols = Symbols::default();
            let mut walk = Walk::new(code, launch, &symbols, unrolled);
            (walk.run(), walk.has_lost_a_counter)
        };
        let is_narrow = |it: &Reach| it.bytes.end - it.bytes.start < SUSPICIOUS_BYTES;
        match attempt(0) {
            (Ok(all), _) if all.iter().all(is_narrow) => Ok(all),
            (first, true) => attempt(UNROLLED_ITERATIONS).0.or(first),
            (first, false) => first,
        }
    }
}

impl fmt::Display for Unbounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.cause {
            Cause::NoBase => {
                "may use an address that is not one pointer argument or variable plus an offset"
            }
            Cause::UnboundedOffset => "adds an offset for which no bound was found",
            Cause::Descriptor => "reaches memory through a descriptor or a multicast address",
            Cause::HiddenCall => "calls or jumps to code that cannot be followed",
            Cause::UnknownInstruction => "has an instruction whose accesses are not known",
            Cause::TooComplex => "is too complex for its accesses to be bounded",
        };
        write!(f, "{cause}: {}", self.place)
    }
}

impl std::error::Error for Unbounded {}
