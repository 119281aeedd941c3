//! Makes a small module of rewritten copies of kernels.

use super::edits::Edits;
use super::outcome::{Reason, Rewritten, VariableKind};
use super::plan::{Plan, unused_stem, write_and_verify};
use super::request::{OldTarget, Variant};
use super::variables;
use crate::read::module::{Function, Module, Role};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// ptxas does not optimize a debug build, so it does not fuse a product and a sum there. A copy stays
/// such a build to give the same bits, and for that it needs these sections.
const EMPTY_DEBUG_SECTIONS: &str = ".section .debug_abbrev { }\n.section .debug_info { }\n";

/// A kernel's plan, and what a copy of it needs besides its functions.
struct CopyPlan<'a> {
    plan: Plan<'a>,
    /// The statements that declare what it uses.
    declarations: Vec<usize>,
    /// For each instruction that names shared variables, their addresses.
    addresses: BTreeMap<usize, HashMap<&'a str, u64>>,
}

impl<'a> AsRef<Plan<'a>> for CopyPlan<'a> {
    fn as_ref(&self) -> &Plan<'a> {
        &self.plan
    }
}

impl Module {
    /// A module of only `variants`, each [rewritten](Self::rewrite), and of what they need.
    ///
    /// A variant that is left alone is not in it, and neither is the line table. It takes time in
    /// proportion to the variants, and not to this module.
    ///
    /// `address_of` gives the address that a `.global` [variable](crate::Kernel::variables) has in the
    /// loaded original, and is asked once for each. A variant uses that address, so the original must
    /// stay loaded while the variant runs.
    pub fn variants(
        &self,
        variants: &[Variant],
        old_target: OldTarget,
        mut address_of: impl FnMut(&str) -> Option<u64>,
    ) -> Rewritten {
        let (target, mut names, mut known) =
            (self.needs_raising(old_target), HashSet::new(), HashMap::new());
        let mut address_of =
            |name: &str| *known.entry(name.to_owned()).or_insert_with(|| address_of(name));
        let entries = variants.iter().map(|variant| {
            let copy = target
                .clone()
                .and_then(|is_raised| self.plan_copy(variant, is_raised, &mut address_of));
            let has_its_name =
                copy.is_err() || (self.can_name(variant) && names.insert(&variant.name));
            (variant.name.clone(), if has_its_name { copy } else { Err(Reason::UnusableName) })
        });
        write_and_verify(entries.collect(), |copies| self.write_copies(copies))
    }

    fn can_name(&self, Variant { kernel, name, .. }: &Variant) -> bool {
        let is_identifier = match name.as_bytes() {
            [] | [b'_' | b'$'] | [b'0'..=b'9', ..] | b"WARP_SZ" => false,
            bytes => bytes.iter().all(|it| it.is_ascii_alphanumeric() || matches!(it, b'_' | b'$')),
        };
        let is_declared = self.variables.contains_key(name)
            || self.by_name.contains_key(name)
            || self.prototypes.contains_key(name);
        name == kernel || (is_identifier && (!is_declared || self.kernel(name).is_some()))
    }

    fn plan_copy(
        &self,
        variant: &Variant,
        is_raised: bool,
        address_of: &mut dyn FnMut(&str) -> Option<u64>,
    ) -> Result<CopyPlan<'_>, Reason> {
        let kernel = self.kernel(&variant.kernel).ok_or(Reason::NoSuchKernel)?;
        let (plan, program) = Plan::new(kernel, variant.rewrite.clone())?;
        plan.functions.iter().filter(|_| is_raised).try_for_each(|it| self.check_raising(it))?;
        let mut used = variables::used(self, &program).into_iter();
        if let Some(variable) =
            used.find(|it| it.kind != VariableKind::Global || address_of(&it.name).is_none())
        {
            return Err(Reason::UnsharedVariable(variable));
        }

        let defined = plan.functions[1..].iter().map(|function| &*function.name);
        let called = defined.chain(program.external_calls.iter().map(|(name, _)| *name));
        let mut declarations =
            Vec::from_iter(called.filter_map(|name| self.prototypes.get(name).copied()));
        let mut addresses = BTreeMap::<_, HashMap<_, _>>::new();
        for &(name, statement) in &program.outer_names {
            let declaration = self.variables.get(name);
            let declaration =
                declaration.ok_or_else(|| Reason::UnsharedName(self.place(statement)))?;
            match variables::kind_of(declaration).and_then(|_| address_of(name)) {
                Some(address) => _ = addresses.entry(statement).or_default().insert(name, address),
                None => declarations.push(declaration.statement),
            }
        }
        Ok(CopyPlan { plan, declarations, addresses })
    }

    fn write_copies(&self, copies: &[(&str, &CopyPlan)]) -> String {
        let functions = || copies.iter().flat_map(|(_, copy)| copy.plan.functions.iter().copied());
        let stem = unused_stem(self, functions());
        let (mut shared, mut kernels) = (Edits::default(), String::new());
        if !copies.is_empty() {
            self.raise_header(&mut shared);
        }
        for (name, CopyPlan { plan, addresses, .. }) in copies {
            let (mut own, kernel) = (Edits::default(), plan.kernel.function);
            own.replace(kernel.name_start..kernel.name_start + kernel.name.len(), *name);
            for (statement, addresses) in addresses {
                let edits = if kernel.body.contains(statement) { &mut own } else { &mut shared };
                variables::substitute(self, *statement, addresses, &stem, edits);
            }
            plan.edit(&stem, &mut own, &mut shared);
            self.write_statements(statements_of(kernel), &own, &mut kernels);
        }

        // In their old order, each is declared before it is used.
        let mut statements = BTreeSet::from_iter(self.header.iter().copied());
        statements.extend(copies.iter().flat_map(|(_, copy)| &copy.declarations));
        statements.extend(functions().filter(|it| !it.is_kernel).flat_map(statements_of));
        let mut text = String::new();
        self.write_statements(statements.into_iter(), &shared, &mut text);
        text + &kernels + if self.is_debug_build() { EMPTY_DEBUG_SECTIONS } else { "" }
    }

    /// Writes each statement on a line, without those of the line table.
    fn write_statements(
        &self,
        statements: impl Iterator<Item = usize>,
        edits: &Edits,
        out: &mut String,
    ) {
        for statement in statements {
            let range = self.range_of(statement);
            if self.spans[statement].role == Role::SourceLine
                || self.text[range.clone()].starts_with(".file")
            {
                edits.write_insertion(range.start, out);
            } else {
                edits.write(&self.text, range, out);
                out.push('\n');
            }
        }
    }
}

/// Its head and its body.
fn statements_of(function: &Function) -> std::ops::Range<usize> {
    function.body.start - 1..function.body.end
}
