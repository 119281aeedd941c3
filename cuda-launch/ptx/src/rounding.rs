//! Whether a kernel's floating-point results depend on how ptxas assembles it.

use crate::judge::instruction::Instruction;
use crate::judge::lowering::lower;
use crate::judge::program::Action;
use crate::read::module::Kernel;

impl Kernel<'_> {
    /// Whether ptxas's options or version may change the bits that the kernel computes.
    ///
    /// True if the kernel, with all that it calls, has any of these:
    ///
    /// - a `mul` and an `add` or `sub` of the same float type, both without a rounding modifier,
    ///   which ptxas may contract to an `fma`, whether or not one feeds the other;
    /// - a `mul` and an `add` or `sub` on `.f32x2`, which ptxas 13.0 contracts even with `.rn`;
    /// - an `.approx` or `.full` instruction, for which PTX gives only an error bound;
    /// - a matrix multiplication of floats, for which PTX does not give the order of the sums;
    /// - an atomic addition of floats, which `--optimize-float-atomics` may regroup;
    /// - an unknown instruction, or a call to code that is not in the module.
    ///
    /// ```
    /// use cuda_launch_ptx::Module;
    ///
    /// let module = Module::read(".target sm_90
    ///     .entry loose() { .reg .f32 x; mul.f32 x, x, x; add.f32 x, x, 1.0; }
    ///     .entry exact() { .reg .f32 x; mul.rn.f32 x, x, x; add.f32 x, x, 1.0; }")?;
    /// assert!(module.kernel("loose").unwrap().rounding_depends_on_assembler());
    /// assert!(!module.kernel("exact").unwrap().rounding_depends_on_assembler());
    /// # Ok::<(), cuda_launch_ptx::Error>(())
    /// ```
    pub fn rounding_depends_on_assembler(self) -> bool {
        let (mut multiplied, mut added) = (0, 0);
        lower(self).steps.iter().any(|step| {
            if matches!(step.action, Action::UnknownInstruction | Action::HiddenCode) {
                return true;
            }
            let instruction = Instruction::new(self.module.text_of(step.statement));
            match instruction.opcode {
                "mul" => multiplied |= contractible_types(&instruction),
                "add" | "sub" => added |= contractible_types(&instruction),
                _ => {}
            }
            multiplied & added != 0 || has_unspecified_result(&instruction)
        })
    }

    /// Whether any compiler option, such as `--fmad=false` or `--ftz`, may change the bits that the kernel
    /// computes. False only if the kernel does nothing with floats but load, store, move and select them.
    pub fn computes_with_floats(self) -> bool {
        lower(self).steps.iter().any(|step| {
            let instruction = Instruction::new(self.module.text_of(step.statement));
            matches!(step.action, Action::UnknownInstruction | Action::HiddenCode)
                || is_float_arithmetic(&instruction)
        })
    }
}

/// Whether the instruction does more with floats than load, store, move or select them.
pub(crate) fn is_float_arithmetic(instruction: &Instruction) -> bool {
    float_types(instruction) != 0
        && !matches!(instruction.opcode, "ld" | "ldu" | "st" | "mov" | "selp")
}

/// One bit for each float type that the instruction names. A packed pair counts as its element.
fn float_types(instruction: &Instruction) -> u8 {
    let bit = |modifier: &str| match modifier.trim_end_matches("x2") {
        "f16" => 1,
        "bf16" => 2,
        "f32" => 4,
        "f64" => 8,
        _ => 0,
    };
    instruction.modifiers.iter().fold(0, |types, modifier| types | bit(modifier))
}

/// The bits of [`float_types`] if ptxas may fuse the instruction with another, and otherwise 0.
pub(crate) fn contractible_types(instruction: &Instruction) -> u8 {
    let is_rounded = ["rn", "rz", "rm", "rp"].iter().any(|mode| instruction.has(mode));
    if is_rounded && !instruction.has("f32x2") { 0 } else { float_types(instruction) }
}

/// Whether PTX lets this one instruction give more than one result for the same operands.
fn has_unspecified_result(instruction: &Instruction) -> bool {
    let is_float = || float_types(instruction) != 0;
    match instruction.opcode {
        "mad" => contractible_types(instruction) != 0,
        "mma" | "wgmma" => is_float(),
        "wmma" => instruction.has("mma") && is_float(),
        "tcgen05" => instruction.has("mma") && !instruction.modifiers.contains(&"kind::i8"),
        "atom" | "red" | "multimem" | "cp" => instruction.has("add") && is_float(),
        // These opcodes have only approximate forms.
        "cos" | "ex2" | "lg2" | "rsqrt" | "sin" | "tanh" => true,
        // Without a rounding modifier, these are `.approx` or `.full`.
        "div" | "rcp" | "sqrt" => contractible_types(instruction) != 0,
        _ => instruction.has("approx"),
    }
}
