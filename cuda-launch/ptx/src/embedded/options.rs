//! Tells which of ptxas's options may change a kernel's results.

/// Options without a value that change only messages and line tables.
const HARMLESS_FLAGS: &str =
    "Werror disable-warnings generate-line-info lineinfo v verbose w warning-as-error";

/// Options with a value that choose the target, the kernels, the output file, the threads of ptxas, or a limit on
/// registers.
const HARMLESS_WITH_ANY_VALUE: &str = "arch device-function-maxrregcount e entry func-maxrregcount gpu-name m \
    machine maxntid maxrregcount minnctapersm o output-file regUsageLevel register-usage-level split-compile";

/// Options that are harmless only with their default value, which is given here.
const DEFAULTS: [(&str, &str); 5] =
    [("fmad", "true"), ("O", "3"), ("opt-level", "3"), ("Ofc", "0"), ("Ofast-compile", "0")];

/// The first of ptxas's `options` that may change a kernel's results compared with the defaults,
/// with its value. An option that is not known to be harmless counts as one that may.
///
/// ```
/// use cuda_launch_ptx::embedded::result_changing_option;
///
/// assert_eq!(result_changing_option("-arch sm_90 -m 64 -O3 -lineinfo"), None);
/// assert_eq!(result_changing_option("-v -fmad false -g").as_deref(), Some("-fmad false"));
/// ```
pub fn result_changing_option(options: &str) -> Option<String> {
    let mut words = options.split_whitespace().peekable();
    while let Some(word) = words.next() {
        // With `-g`, ptxas records the name of its input too.
        let is_input = |word: &str| !word.starts_with('-') && word.ends_with(".ptx");
        if is_input(word) {
            continue;
        }
        let (name, attached) = name_and_value(word);
        let separate =
            words.next_if(|next| attached.is_none() && !next.starts_with('-') && !is_input(next));
        if !word.starts_with('-') || !is_harmless(name, attached.or(separate)) {
            return Some(
                separate.map_or_else(|| word.to_owned(), |value| format!("{word} {value}")),
            );
        }
    }
    None
}

/// Splits `--name=value`, and the short forms `-O3` and `-m64`.
fn name_and_value(word: &str) -> (&str, Option<&str>) {
    let option = word.trim_start_matches('-');
    match (option.split_once('='), option.as_bytes()) {
        (Some((name, value)), _) => (name, Some(value)),
        (None, [b'O' | b'm', b'0'..=b'9', ..]) => (&option[..1], Some(&option[1..])),
        (None, _) => (option, None),
    }
}

fn is_harmless(name: &str, value: Option<&str>) -> bool {
    let is_in = |list: &str| list.split(' ').any(|known| known == name);
    match value {
        Some(value) => is_in(HARMLESS_WITH_ANY_VALUE) || DEFAULTS.contains(&(name, value)),
        None => is_in(HARMLESS_FLAGS) || name.starts_with("warn-") || name.starts_with("suppress-"),
    }
}
