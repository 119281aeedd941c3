//! What each instruction does to memory that another kernel could touch.

use super::instruction::Instruction;

pub(crate) enum Effect<'a> {
    None,
    Access(Access<&'a str>),
    /// The instruction is not known.
    Anything,
}

#[derive(Clone, Copy)]
pub(crate) struct Access<Address> {
    pub(crate) address: Address,
    pub(crate) kind: AccessKind,
    pub(crate) route: Route,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AccessKind {
    Read,
    /// A read that ptxas takes to be of memory which never changes.
    NonCoherentRead,
    /// A write or an atomic operation.
    Write,
}

/// How the address leads to the memory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    Global,
    /// It may be in any space.
    Generic,
    /// It is that of a tensor map, which holds the real one.
    TensorMap,
    /// It is a texture's or a surface's handle.
    Handle,
}

/// These touch only registers, shared memory, tensor memory, or the order of other instructions.
const HARMLESS: &str = "abs activemask add addc alloca and applypriority bar barrier bfe bfi bfind bmsk \
    brev brkpt clusterlaunchcontrol clz cnot copysign cos createpolicy cvt cvta div dp2a dp4a elect ex2 \
    fence fma fns getctarank isspacep istypep ldmatrix lg2 lop3 mad mad24 madc mapa match max mbarrier \
    membar min mma mov movmatrix mul mul24 nanosleep neg not or pmevent popc prmt rcp redux rem rsqrt sad \
    selp set setmaxnreg setp shf shfl shl shr sin slct sqrt stackrestore stacksave stmatrix sub subc suq \
    szext tanh tcgen05 testp txq vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax \
    vmax2 vmax4 vmin vmin2 vmin4 vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma xor";

fn is_harmless(opcode: &str) -> bool {
    static SORTED: std::sync::OnceLock<Vec<&str>> = std::sync::OnceLock::new();
    SORTED.get_or_init(|| HARMLESS.split(' ').collect()).binary_search(&opcode).is_ok()
}

impl<'a> Instruction<'a> {
    /// It is not asked of a branch, a call or a wait.
    pub(crate) fn effect(&self) -> Effect<'a> {
        use AccessKind::{NonCoherentRead, Read, Write};
        match self.opcode {
            // A later version may let such an instruction name global memory.
            opcode
                if is_harmless(opcode)
                    && self.has("global")
                    && self.addresses().next().is_some() =>
            {
                if matches!(opcode, "applypriority" | "createpolicy") {
                    Effect::None
                } else {
                    Effect::Anything
                }
            }
            opcode if is_harmless(opcode) => Effect::None,
            "ld" if self.has("nc") => self.direct(NonCoherentRead),
            "ldu" => self.direct(NonCoherentRead),
            "ld" => self.direct(Read),
            "st" | "atom" | "red" | "discard" => self.direct(Write),
            "multimem" => self.direct(if self.has("ld_reduce") { Read } else { Write }),
            // L2 is where all kernels' writes go, so nothing in it is stale.
            "prefetch" | "cp"
                if self.has("L2") && (self.opcode == "prefetch" || self.has("prefetch")) =>
            {
                Effect::None
            }
            "prefetch" | "prefetchu" => self.direct(Read),
            "wmma" if self.has("mma") => Effect::None,
            "wmma" => self.direct(if self.has("load") { Read } else { Write }),
            "tex" | "tld4" => self.access(0, NonCoherentRead, Route::Handle),
            "suld" => self.access(0, Read, Route::Handle),
            "sust" | "sured" => self.access(0, Write, Route::Handle),
            "tensormap" => self.direct(Write),
            "cp" => self.copy(),
            _ => Effect::Anything,
        }
    }

    fn spaces(&self) -> impl Iterator<Item = &'a str> {
        self.stems().filter(|it| matches!(*it, "global" | "shared" | "local" | "const" | "param"))
    }

    /// An access through its first address, in its first space.
    fn direct(&self, kind: AccessKind) -> Effect<'a> {
        match self.spaces().next() {
            None => self.access(0, kind, Route::Generic),
            Some("global") => self.access(0, kind, Route::Global),
            Some(_) => Effect::None,
        }
    }

    /// A copy names the spaces of its destination and its source, in that order.
    fn copy(&self) -> Effect<'a> {
        let route = if self.has("tensor") { Route::TensorMap } else { Route::Global };
        let only_orders =
            ["commit_group", "wait_group", "wait_all", "arrive"].iter().any(|it| self.has(it));
        match Vec::from_iter(self.spaces())[..] {
            ["global", "shared"] => self.access(0, AccessKind::Write, route),
            ["shared", "global"] => self.access(1, AccessKind::Read, route),
            ["shared", "shared"] => Effect::None,
            [] | ["shared"] if only_orders => Effect::None,
            _ => Effect::Anything,
        }
    }

    fn access(&self, index: usize, kind: AccessKind, route: Route) -> Effect<'a> {
        let address = self.addresses().nth(index);
        address.map_or(Effect::Anything, |address| Effect::Access(Access { address, kind, route }))
    }
}

#[test]
fn the_harmless_opcodes_are_in_order() {
    assert!(HARMLESS.split(' ').is_sorted());
}
