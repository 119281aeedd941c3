//! Small kernels in PTX, made from their bodies.

pub const WAIT: &str = "griddepcontrol.wait;";
pub const TRIGGER: &str = "griddepcontrol.launch_dependents;";
pub const LOAD: &str = "ld.volatile.global.u32 w, [a]; add.u32 v, v, w; add.u64 a, a, 4;";
pub const STORE: &str = "st.volatile.global.u32 [b], v;";
/// Prints with no arguments.
pub const PRINT: &str = "{ .param .b64 f; .param .b64 x; .param .b32 r; cvta.global.u64 d, format; \
    st.param.b64 [f], d; st.param.b64 [x], 0; call (r), vprintf, (f, x); }";

pub fn module(target: &str, kernels: &str) -> String {
    format!(
        ".version 9.0\n.target {target}\n.address_size 64\n.file 1 \"src/a.cu\"\n\
         .extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 x);\n\
         .global .b8 format[2] = {{33, 0}};\n.const .u32 gain;\n{kernels}"
    )
}

/// The registers `a` and `b` hold parameters 0 and 1, and `n` parameter 2. `t` is the thread's index.
/// Parameter 3 is a struct of 24 bytes.
pub fn kernel(name: &str, directives: &str, body: &str) -> String {
    format!(
        ".visible .entry {name}(.param .u64 pa, .param .u64 pb, .param .u32 pn, .param .align 8 .b8 fields[24]) {directives} {{
        .reg .b64 a, b, c, d; .reg .b32 n, t, v, w; .reg .pred p, q;
        ld.param.u64 a, [pa]; ld.param.u64 b, [pb]; ld.param.u32 n, [pn]; mov.u32 t, %tid.x; mov.u32 v, t;
        {body}
        ret; }}\n"
    )
}

/// A module for `sm_90` with these kernels, each a name and a body.
pub fn kernels(all: &[(&str, &str)]) -> String {
    module("sm_90", &String::from_iter(all.iter().map(|(name, body)| kernel(name, "", body))))
}
