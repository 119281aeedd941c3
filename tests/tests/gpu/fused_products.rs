//! A copy rounds as its kernel does. Which products are safe to copy rests on measurements of ptxas,
//! so this test says when those stop holding.

use cuda_launch::overlap::Hindrance;
use cuda_launch::*;
use fastrand::Rng;

driver_tests!(random_float_kernels_give_the_originals_bits);

const HEADER: &str = ".version 8.0 .target sm_90 .address_size 64";
const THREADS: u32 = 256;
const KERNELS: usize = 500;

/// ptxas 13.0 unrolls this loop and fuses its last product with the sum, unless a wait is on each
/// path into the loop.
const FUSED_ACROSS_A_LOOP: &str = "@p bra L; add.u32 i, i, 1;
    L: mul.f32 f, f, z; add.u32 k, k, 1; setp.lt.u32 q, k, 4; @q bra L;
    ld.global.f32 e, [a]; add.f32 f, f, e;";

/// A kernel that runs `body`, and stores a mix of the bits of `f` and `h`.
fn kernel(number: usize, body: &str) -> String {
    format!(
        ".visible .entry k{number}(.param .u64 from, .param .u64 to, .param .f32 px, .param .f32 pz) {{
        .reg .b32 i, j, k, t, v; .reg .b64 a, b; .reg .f32 e, f, h, m, n, x, z; .reg .pred p, q;
        ld.param.u64 a, [from]; ld.param.u64 b, [to]; ld.param.f32 x, [px]; ld.param.f32 z, [pz];
        cvta.to.global.u64 a, a; cvta.to.global.u64 b, b;
        mov.u32 i, %tid.x; mad.wide.u32 a, i, 4, a; mad.wide.u32 b, i, 4, b;
        mov.u32 k, 0; mov.u32 v, 0; mov.f32 e, z; mov.f32 f, x; mov.f32 h, z; mov.f32 m, x;
        setp.lt.u32 p, i, 160;
        {body}
        mov.b32 t, f; mad.lo.u32 v, v, 7, t; mov.b32 t, h; mad.lo.u32 v, v, 7, t; st.global.u32 [b], v; }}\n"
    )
}

/// Random statements, in branches and loops that are nested up to `depth` deep. Whole warps take each
/// branch.
fn statements(random: &mut Rng, depth: u32) -> String {
    let count = 1 + depth + u32::from(random.bool());
    let statement = |_| {
        let mut pick = |all: &[&'static str]| all[random.usize(..all.len())];
        let [one, two, three, four] = [(); 4].map(|()| pick(&["e", "e", "f", "h", "x", "z"]));
        let (to, sum) = (pick(&["f", "h"]), pick(&["add", "sub"]));
        let load = pick(&["ld.global.f32 e, [a];", "ld.global.nc.f32 e, [a];"]);
        let product = format!("{} mul.f32 m, {one}, {two};", pick(&[load, load, ""]));
        let pair = format!("{product} {sum}.f32 {to}, m, {three};");
        match random.u32(..if depth == 0 { 9 } else { 14 }) {
            0..=2 => pair,
            3 => format!("{product} mul.f32 n, {three}, {four}; {sum}.f32 {to}, m, n;"),
            4 => format!("{pair} st.global.f32 [b], m;"),
            5 => format!("{product} shfl.sync.bfly.b32 n, m, 1, 31, -1; add.f32 {to}, m, n;"),
            6 => format!("{sum}.f32 {to}, {one}, m;"),
            7 => "st.global.u32 [b], v;".to_owned(),
            8 => "mad.lo.u32 v, v, 5, i;".to_owned(),
            9..=11 => format!(
                "{{ .reg .pred q; and.b32 t, i, {}; setp.eq.u32 q, t, 0; @q bra L; {} L: }}",
                32 << random.u32(..3),
                statements(random, depth - 1)
            ),
            _ => format!(
                "{{ .reg .pred q; .reg .b32 k; mov.u32 k, 0; L: {} add.u32 k, k, 1; setp.lt.u32 q, k, {}; @q bra L; }}",
                statements(random, depth - 1),
                ["2", "4", "j"][random.usize(..3)]
            ),
        }
    };
    (0..count).map(statement).collect()
}

fn has_only_stable_products(body: &str) -> bool {
    let module = ptx::Module::read(format!("{HEADER} {}", kernel(0, body))).unwrap();
    body.contains("mul") && module.kernels().all(|it| it.unstable_product().is_none())
}

fn random_float_kernels_give_the_originals_bits(context: &Context) -> Result<()> {
    let mut random = Rng::with_seed(1);
    let mut bodies = vec![FUSED_ACROSS_A_LOOP.to_owned()];
    let random_bodies =
        std::iter::repeat_with(|| format!("shr.u32 j, i, 6; {}", statements(&mut random, 2)));
    bodies.extend(random_bodies.filter(|body| has_only_stable_products(body)).take(KERNELS - 1));
    let kernels = String::from_iter(bodies.iter().enumerate().map(|(at, body)| kernel(at, body)));
    let module = context.load_module(&format!("{HEADER} {kernels}"))?;

    let (stream, len) = (context.stream()?, THREADS as usize);
    let values = Vec::from_iter((0..len).map(|_| 0.7 + 0.6 * random.f32()));
    let from = DeviceBuffer::from_slice(context, &values)?;
    let mut to = DeviceBuffer::<u32>::zeroed(context, KERNELS * len)?;
    let functions =
        (0..KERNELS).map(|at| module.function(&format!("k{at}"))).collect::<Result<Vec<_>>>()?;
    let graph = stream.capture(|_| {
        functions.iter().enumerate().try_for_each(|(at, function)| {
            let arguments = (&from, &to.slice(at * len..)?, 1.1337_f32, 0.93171_f32);
            // SAFETY: each thread reads one value and writes one value.
            unsafe { function.launch(&stream, &LaunchConfig::new(1, THREADS), arguments) }.map(drop)
        })
    })?;
    let (fast, report) = graph.overlap()?;
    assert!(matches!(report.kernels[0].swapped, Err(Hindrance::UnstableProduct(_))));
    assert!(
        report.kernels.iter().filter(|it| it.swapped.is_ok()).count() > KERNELS * 9 / 10,
        "{report}"
    );

    let mut results_of = |graph: &Graph| {
        stream.fill(&mut to, 0)?;
        // SAFETY: the graph keeps its buffers alive.
        unsafe { graph.instantiate()?.launch(&stream)? };
        to.to_vec(&stream)
    };
    let (expected, found) = (results_of(&graph)?, results_of(&fast)?);
    for ((expected, found), body) in expected.chunks(len).zip(found.chunks(len)).zip(&bodies) {
        assert!(expected == found, "{body}");
    }
    Ok(())
}
