//! A kernel's PTX, and the cached results of analysing it.

use super::arguments::kind::ArgumentKind;
use super::assembly::Assembly;
use crate::error::refusal::Refusal;
use crate::error::{Error, Result};
use cuda_launch_ptx::{self as ptx, AccessKind, Analysis, Constant, Fault, Finding, ParameterKind};
use std::sync::{Arc, OnceLock};

/// Parsed PTX, to be given to functions that were loaded without their PTX. Clones share the parsed
/// text.
#[derive(Clone, Debug)]
pub struct PtxModule(pub(crate) Arc<ptx::Module>);

impl PtxModule {
    /// Parses `text`, which needs no driver. Each kernel is analysed only when that is first
    /// needed.
    pub fn read(text: &str) -> Result<Self> {
        Self::read_or_say_why(text).map_err(Error::UnreadablePtx)
    }

    pub(crate) fn read_or_say_why(text: &str) -> Result<Self, ptx::Error> {
        ptx::Module::read(text).map(|module| Self(Arc::new(module)))
    }
}

/// Whether a kernel may be the consumer of a programmatic dependent launch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PdlVerdict {
    /// Before the wait, no thread touches memory that another kernel could touch, and the kernel
    /// cannot end without waiting.
    Safe,
    /// The kernel could not be shown to be safe. The finding is the most certain of the reasons.
    NotSafe(Finding),
    /// The function was loaded without its PTX, so nothing is known.
    NoPtx,
    /// The driver accepted the function's PTX, but this crate could not read it.
    UnreadablePtx(ptx::Error),
}

/// What is known about a module beyond what the driver reports: its PTX, and how it was assembled.
#[derive(Clone, Default)]
pub(super) struct ModuleText {
    ptx: Option<Result<PtxModule, ptx::Error>>,
    /// The PTX as the program gave it, if strict mode mended the PTX before loading it.
    as_given: Option<PtxModule>,
    assembly: Assembly,
    /// Whether this crate loaded the module from a cubin or a fatbin.
    is_binary: bool,
}

impl ModuleText {
    pub(super) fn of_ptx(ptx: Result<PtxModule, ptx::Error>, as_given: Option<PtxModule>) -> Self {
        Self { ptx: Some(ptx), as_given, assembly: Assembly::AsTheDriver, is_binary: false }
    }

    pub(super) fn of_binary(assembly: Assembly) -> Self {
        Self { assembly, is_binary: true, ..Self::default() }
    }
}

/// What is known about a function beyond what the driver reports: its PTX, the user's promises, and
/// cached analyses.
#[derive(Clone, Default)]
pub(crate) struct KernelText {
    module: ModuleText,
    /// The kernel's name in the PTX.
    name: Arc<str>,
    /// The parameters and fields whose memory no running kernel writes.
    pub(crate) constant: Vec<Constant>,
    /// Set by `Function::vouched_for`, which lifts strict mode's refusals.
    pub(crate) is_vouched_for: bool,
    analysis: OnceLock<Option<Analysis>>,
    #[cfg(feature = "overlap")]
    footprint: OnceLock<Option<ptx::Footprint>>,
    #[cfg(feature = "overlap")]
    bounds: OnceLock<Option<ptx::Bounds>>,
    #[cfg(feature = "overlap")]
    unstable_product: OnceLock<Option<Arc<ptx::Place>>>,
    #[cfg(feature = "overlap")]
    reused_predicate: OnceLock<Option<Arc<ptx::Place>>>,
    summary: OnceLock<StrictSummary>,
    can_be_copied: OnceLock<bool>,
}

/// The parts of the PTX analysis that strict mode reads on every launch.
#[derive(Clone, Default)]
pub(crate) struct StrictSummary {
    pub(crate) refuses_pdl: bool,
    /// Whether same-stream PDL is silently dropped instead of refused. This is set if the kernel
    /// has only faults that can occur even though its source waits before every load and store.
    pub(crate) drops_pdl: bool,
    /// Whether the kernel's only fault is that it can end without waiting. A full edge then
    /// replaces a programmatic edge into it.
    pub(crate) only_ends_early: bool,
    pub(crate) needs_cooperative: bool,
    /// For each parameter, one bit for each [`ArgumentKind`] that would be a mistake to pass there.
    mistakes: Box<[u8]>,
}

impl KernelText {
    /// `name` may be missing from the module's PTX, if the driver found the kernel under an alias.
    pub(super) fn new(module: ModuleText, name: &str) -> Self {
        Self { module, name: name.into(), ..Self::default() }
    }

    pub(crate) fn with_constant(&self, constant: &[Constant]) -> Self {
        let Self { module, name, is_vouched_for, .. } = self.clone();
        Self { module, name, constant: constant.to_vec(), is_vouched_for, ..Self::default() }
    }

    /// A copy that knows the kernel as `name` in `ptx`. If the kernel was loaded from PTX that
    /// contains it, that PTX is kept instead.
    pub(super) fn with_ptx(&self, ptx: &PtxModule, name: &str) -> Self {
        let mut text = self.with_constant(&self.constant);
        if self.kernel().is_none()
            || self.module.is_binary
            || self.module.assembly != Assembly::AsTheDriver
        {
            (text.module.ptx, text.name) = (Some(Ok(ptx.clone())), name.into());
        }
        text
    }

    /// A copy that knows the kernel's machine code to be what the driver would compile from its
    /// PTX.
    pub(crate) fn assembled_as_the_driver(&self) -> Self {
        let mut text = self.with_constant(&self.constant);
        text.module.assembly = Assembly::AsTheDriver;
        text
    }

    /// Whether a copy compiled from the kernel's PTX is sure to compute the same bits.
    pub(crate) fn can_be_copied(&self) -> bool {
        *self.can_be_copied.get_or_init(|| {
            self.kernel().is_some_and(|it| self.module.assembly.is_reproduced_by(it))
        })
    }

    pub(crate) fn is_from_a_binary(&self) -> bool {
        self.module.is_binary
    }

    /// The kernel as the program gave it, before it was mended.
    pub(crate) fn kernel_as_given(&self) -> Option<ptx::Kernel<'_>> {
        self.module.as_given.as_ref().map_or_else(|| self.kernel(), |it| it.0.kernel(&self.name))
    }

    pub(super) fn vouched_for(&self) -> Self {
        Self { is_vouched_for: true, ..self.with_constant(&self.constant) }
    }

    pub(crate) fn kernel(&self) -> Option<ptx::Kernel<'_>> {
        self.kernel_in_module().map(|(_, kernel)| kernel)
    }

    /// The kernel and its module, if they are known.
    pub(crate) fn kernel_in_module(&self) -> Option<(&ptx::Module, ptx::Kernel<'_>)> {
        let PtxModule(module) = self.module.ptx.as_ref()?.as_ref().ok()?;
        Some((module, module.kernel(&self.name)?))
    }

    /// The error from reading the PTX that the kernel was loaded from, if reading failed.
    pub(crate) fn read_error(&self) -> Option<&ptx::Error> {
        self.module.ptx.as_ref()?.as_ref().err()
    }

    /// Whether both have the same knowledge of the kernel. `other` describes the same loaded
    /// kernel.
    pub(super) fn has_same_knowledge_as(&self, other: &Self) -> bool {
        self.module.ptx.is_some() == other.module.ptx.is_some()
            && self.module.assembly == other.module.assembly
            && self.constant == other.constant
    }

    #[cfg(feature = "overlap")]
    pub(crate) fn footprint(&self) -> Option<&ptx::Footprint> {
        self.footprint.get_or_init(|| Some(self.kernel()?.footprint())).as_ref()
    }

    #[cfg(feature = "overlap")]
    pub(crate) fn bounds(&self) -> Option<&ptx::Bounds> {
        self.bounds.get_or_init(|| Some(self.kernel()?.bounds())).as_ref()
    }

    #[cfg(feature = "overlap")]
    pub(crate) fn unstable_product(&self) -> Option<&Arc<ptx::Place>> {
        self.unstable_product
            .get_or_init(|| self.kernel()?.unstable_product().map(Arc::new))
            .as_ref()
    }

    #[cfg(feature = "overlap")]
    pub(crate) fn reused_predicate(&self) -> Option<&Arc<ptx::Place>> {
        self.reused_predicate
            .get_or_init(|| self.kernel()?.reused_predicate().map(Arc::new))
            .as_ref()
    }

    pub(crate) fn analysis(&self) -> Option<&Analysis> {
        self.analysis.get_or_init(|| Some(self.kernel()?.judge(&self.constant).analysis())).as_ref()
    }

    pub(crate) fn verdict(&self) -> PdlVerdict {
        match (self.analysis(), &self.module.ptx) {
            (Some(it), _) => {
                it.findings.first().cloned().map_or(PdlVerdict::Safe, PdlVerdict::NotSafe)
            }
            (None, Some(Err(error))) => PdlVerdict::UnreadablePtx(error.clone()),
            (None, _) => PdlVerdict::NoPtx,
        }
    }

    /// The refusal for giving the kernel PDL through `setting`, if its PTX is unsafe for PDL or
    /// unreadable.
    pub(crate) fn pdl_refusal(&self, setting: &'static str) -> Option<Refusal> {
        match self.verdict() {
            PdlVerdict::NotSafe(finding) => {
                Some(Refusal::UnsafePdl { setting, finding: finding.into() })
            }
            PdlVerdict::UnreadablePtx(cause) => {
                Some(Refusal::PdlUnjudged { setting, cause: cause.into() })
            }
            PdlVerdict::Safe | PdlVerdict::NoPtx => None,
        }
    }

    /// The summary for strict mode, computed on first use. For a function that is vouched for, it
    /// refuses nothing.
    #[inline]
    pub(crate) fn summary(&self) -> &StrictSummary {
        self.summary.get().unwrap_or_else(|| self.summarize())
    }

    #[cold]
    fn summarize(&self) -> &StrictSummary {
        let mistakes_at = |index| {
            let kinds = ArgumentKind::ALL.into_iter();
            kinds
                .filter(|kind| self.kind_refusal(index, *kind).is_some())
                .fold(0, |all, kind| all | kind.bit())
        };
        self.summary.get_or_init(|| match self.is_vouched_for {
            true => StrictSummary::default(),
            false => StrictSummary {
                refuses_pdl: self.pdl_refusal("").is_some(),
                drops_pdl: self.has_only_faults(|fault, access| match fault {
                    Fault::MovableLoad | Fault::EndsWithoutWait => true,
                    _ => (fault, access) == (Fault::AccessBeforeWait, AccessKind::Constant),
                }),
                only_ends_early: self.has_only_faults(|fault, _| fault == Fault::EndsWithoutWait),
                needs_cooperative: self.analysis().is_some_and(|it| it.grid_sync.is_some()),
                mistakes: (0..self.kernel().map_or(0, |it| it.parameters().len()))
                    .map(mistakes_at)
                    .collect(),
            },
        })
    }

    /// Whether the kernel has at least one fault, and `is_wanted` accepts every fault at every
    /// place where it occurs.
    fn has_only_faults(&self, is_wanted: fn(Fault, AccessKind) -> bool) -> bool {
        let findings = self.analysis().map_or(&[][..], |it| &it.findings);
        let holds_everywhere = |kernel: ptx::Kernel| {
            kernel.judge(&self.constant).kinds().all(|it| is_wanted(it.0, it.1))
        };
        !findings.is_empty()
            && findings.iter().all(|it| is_wanted(it.fault, it.access))
            && self.kernel().is_some_and(holds_everywhere)
    }

    /// The refusal for passing an argument of the kind `given` to the parameter at `index`, if that
    /// is a mistake.
    pub(crate) fn kind_refusal(&self, index: usize, given: ArgumentKind) -> Option<Refusal> {
        let kernel = self.kernel()?;
        let parameter = kernel.parameters().get(index)?;
        let used_at = self.analysis()?.address_uses[index].as_ref().filter(|_| parameter.size == 8);
        let expected = match parameter.kind {
            _ if used_at.is_some() => ArgumentKind::Address,
            // Rust has no 16-bit float, so its bits are passed as an integer.
            ParameterKind::Float if parameter.size > 2 => ArgumentKind::Float,
            ParameterKind::Integer | ParameterKind::Pointer if given == ArgumentKind::Float => {
                ArgumentKind::Integer
            }
            _ => return None,
        };
        if given == expected || given == ArgumentKind::Bytes {
            return None;
        }
        let place = used_at.cloned().or_else(|| kernel.declaration_of(index))?.into();
        Some(Refusal::ArgumentKind { index, given: given.name(), expected: expected.name(), place })
    }
}

impl StrictSummary {
    /// The position of the first argument whose kind is wrong for its parameter.
    #[inline]
    pub(crate) fn first_mistake(&self, kinds: &[ArgumentKind]) -> Option<usize> {
        kinds.iter().zip(&self.mistakes).position(|(kind, mistakes)| mistakes & kind.bit() != 0)
    }
}
