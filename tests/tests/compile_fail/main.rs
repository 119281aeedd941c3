//! Mistakes that the types rule out. `TRYBUILD=overwrite` accepts a change in the messages.

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/cases/*.rs");
}
