//! Keeps the loads of kernels that already wait behind their waits.

use super::edits::Edits;
use crate::judge::analysis::Traced;
use crate::judge::opcodes::{AccessKind, Route};
use crate::judge::program::Action;
use crate::read::module::Module;

impl Module {
    /// The text with ordinary loads in place of the non-coherent ones of each kernel that waits, and of what it
    /// calls. ptxas may move a non-coherent load above the wait. It is `None` if there is no such load.
    ///
    /// ```
    /// use cuda_launch_ptx::Module;
    ///
    /// let module = Module::read(".target sm_90 .entry k() { griddepcontrol.wait; ld.global.nc.u32 %r, [%a]; }")?;
    /// let text = module.with_coherent_loads().unwrap();
    /// assert_eq!(text, ".target sm_90 .entry k() { griddepcontrol.wait; ld.global.u32 %r, [%a]; }");
    /// assert_eq!(Module::read(text)?.with_coherent_loads(), None);
    /// # Ok::<(), cuda_launch_ptx::Error>(())
    /// ```
    pub fn with_coherent_loads(&self) -> Option<String> {
        if !self.text.contains("griddepcontrol") {
            return None;
        }
        let (mut edits, mut has_edits) = (Edits::default(), false);
        for kernel in self.kernels() {
            let traced = Traced::new(kernel, &[]);
            let steps = &traced.program.steps;
            if !steps.iter().any(|step| matches!(step.action, Action::Wait)) {
                continue;
            }
            for step in steps {
                if let Action::Access(access) = &step.action
                    && access.kind == AccessKind::NonCoherentRead
                    && access.route != Route::Handle
                    && traced.may_race(access)
                {
                    edits.make_coherent(self, step.statement);
                    has_edits = true;
                }
            }
        }
        has_edits.then(|| {
            let mut text = String::with_capacity(self.text.len());
            edits.write(&self.text, 0..self.text.len(), &mut text);
            text
        })
    }
}
