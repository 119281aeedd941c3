//! `overlap` makes no copy of a kernel that ptxas might miscompile.

use cuda_launch::overlap::Hindrance;
use cuda_launch::*;

driver_tests!(a_predicate_that_is_reused_around_a_loop_prevents_a_copy);

fn a_predicate_that_is_reused_around_a_loop_prevents_a_copy(context: &Context) -> Result<()> {
    let (stream, buffer) = (context.stream()?, DeviceBuffer::<u32>::zeroed(context, 1)?);
    for (code, is_copied) in [
        ("L: @q st.global.u32 [a], k; add.u32 k, k, 1; setp.lt.u32 q, k, 4; @q bra L;", false),
        ("L: @q bra END; add.u32 k, k, 1; setp.lt.u32 q, k, 4; @q bra L;", false),
        ("L: @q st.global.u32 [a], k; add.u32 k, k, 1; setp.lt.u32 p, k, 4; @p bra L;", true),
        ("L: add.u32 k, k, 1; setp.lt.u32 q, k, 4; @q st.global.u32 [a], k; @q bra L;", true),
        ("@q st.global.u32 [a], k; setp.lt.u32 q, k, 4; @q bra END;", true),
    ] {
        let text = format!(
            ".version 7.8 .target sm_90 .address_size 64 .visible .entry k(.param .u64 to) {{
            .reg .u64 a; .reg .u32 k; .reg .pred p, q;
            ld.param.u64 a, [to]; mov.u32 k, %tid.x; setp.eq.u32 q, k, 1; @q bra END; {code} END: ret; }}"
        );
        let kernel = context.load_module(&text)?.function("k")?;
        // SAFETY: the graph is never launched.
        let launch = || unsafe { kernel.launch(&stream, &LaunchConfig::new(1, 1), (&buffer,)) };
        let swapped =
            stream.capture(|_| launch().map(drop))?.overlap()?.1.kernels.remove(0).swapped;
        match is_copied {
            true => assert!(swapped.is_ok(), "{code}: {swapped:?}"),
            false => assert!(matches!(swapped, Err(Hindrance::ReusedPredicate(_))), "{code}"),
        }
    }
    Ok(())
}
