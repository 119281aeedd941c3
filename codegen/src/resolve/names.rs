//! Makes sure that every name the spec gives is valid Rust and is given once.

use crate::diagnostic::Reporter;
use crate::source::At;
use crate::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

const KEYWORDS: &str = "Self abstract as async await become box break const continue crate do dyn else enum extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct super trait true try type typeof unsafe unsized use virtual where while yield";

/// A type of one of these names would shadow the prelude, in generated code or in a user's. `E` is
/// a type parameter of the generated conversions.
const PRELUDE: &str = "AsMut AsRef Box Clone Copy Debug Default Drop E Eq Err Extend Fn FnMut FnOnce From Future Hash Into IntoIterator Iterator None Ok Option Ord PartialEq PartialOrd Result Send Sized Some String Sync ToOwned ToString TryFrom TryInto Unpin Vec";

/// A method of one of these names would shadow a trait's.
const TRAIT_METHODS: &str = "as_mut as_ref borrow clone clone_from default drop eq fmt from hash into ne to_owned to_string try_from try_into";

/// The namespace of types; every other namespace is the name of the type that has the members.
pub const TYPES: &str = "";

/// Whether `name` is a Rust keyword.
pub fn is_keyword(name: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword == name)
}

/// The names that hand-written code and the templates already use.
#[derive(Debug, Default)]
pub struct Reserved {
    names: BTreeSet<(String, String)>,
    /// The hand-written code itself.
    pub code: String,
}

impl Reserved {
    /// Reads the hand-written Rust under `folder`, which need not exist.
    pub fn scan(folder: &Path) -> Result<Self> {
        let mut reserved = Self::default();
        reserved.scan_folder(folder)?;
        let in_templates =
            crate::render::template_words().filter(|word| word.starts_with(char::is_uppercase));
        for name in PRELUDE.split(' ').chain(in_templates) {
            reserved.add(TYPES, name);
        }
        Ok(reserved)
    }

    fn add(&mut self, namespace: &str, name: impl ToString) {
        self.names.insert((namespace.to_owned(), name.to_string()));
    }

    fn scan_folder(&mut self, folder: &Path) -> Result<()> {
        for path in
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            if path.is_dir() && !path.ends_with("generated") {
                self.scan_folder(&path)?;
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = std::fs::read_to_string(&path)
                    .map_err(|cause| Error::io("read", &path, cause))?;
                let file = syn::parse_file(&text)
                    .map_err(|cause| format!("{} is not valid Rust: {cause}", path.display()))?;
                file.items.iter().for_each(|item| self.scan_item(item));
                self.code += &text;
            }
        }
        Ok(())
    }

    fn scan_item(&mut self, item: &syn::Item) {
        match item {
            // A private type cannot collide unless a template names it. Reserving it would let a
            // change inside the library refuse a spec that was accepted before.
            syn::Item::Struct(syn::ItemStruct { ident, vis, .. })
            | syn::Item::Enum(syn::ItemEnum { ident, vis, .. })
            | syn::Item::Trait(syn::ItemTrait { ident, vis, .. })
            | syn::Item::Type(syn::ItemType { ident, vis, .. })
                if matches!(vis, syn::Visibility::Public(_)) =>
            {
                self.add(TYPES, ident)
            }
            syn::Item::Impl(block) => {
                let syn::Type::Path(ty) = &*block.self_ty else { return };
                let owner = ty
                    .path
                    .segments
                    .last()
                    .map(|segment| segment.ident.to_string())
                    .unwrap_or_default();
                for member in &block.items {
                    if let syn::ImplItem::Fn(method) = member {
                        self.add(&owner, &method.sig.ident);
                    }
                }
            }
            _ => {}
        }
    }
}

/// The names given out so far.
pub struct Names<'a> {
    reserved: &'a Reserved,
    given: BTreeMap<(String, String), Range<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(reserved: &'a Reserved) -> Self {
        Self { reserved, given: BTreeMap::new() }
    }

    /// Takes `name` in `namespace`, or reports who has it.
    pub fn claim(
        &mut self,
        namespace: &str,
        name: &str,
        span: &Range<usize>,
        report: &mut Reporter,
    ) -> bool {
        let key = (namespace.to_owned(), name.to_owned());
        let path =
            if namespace == TYPES { name.to_owned() } else { format!("{namespace}::{name}") };
        if is_keyword(name) {
            report.error(span, format!("`{name}` is a Rust keyword"), "choose another name");
        } else if self.reserved.names.contains(&key)
            || TRAIT_METHODS.split(' ').any(|method| method == name)
        {
            report.error(
                span,
                format!("`{path}` collides with a hand-written name"),
                "choose another name",
            );
        } else if let Some(first) = self.given.get(&key) {
            let hint =
                format!("line {} gives the same name; choose another", report.line_of(first));
            report.error(span, format!("`{path}` would be defined twice"), hint);
        } else {
            self.given.insert(key, span.clone());
            return true;
        }
        false
    }

    /// Takes the name of a type or of an enum's variant.
    pub fn claim_camel_case(&mut self, namespace: &str, name: &At<String>, report: &mut Reporter) {
        let text = &name.value;
        let is_camel_case = text.starts_with(|c: char| c.is_ascii_uppercase())
            && text.chars().all(|c| c.is_ascii_alphanumeric())
            // Upper case alone is how constants are spelt.
            && (text.len() < 3 || text.contains(|c: char| !c.is_ascii_uppercase()));
        if is_camel_case {
            self.claim(namespace, text, &name.span, report);
        } else {
            report.error(
                &name.span,
                format!("`{text}` is not an UpperCamelCase name"),
                "use ASCII letters and digits, such as `LoadBalancing`",
            );
        }
    }
}

/// Whether `name` can name a method or a field, which it reports if not.
pub fn check_snake_case(name: &At<String>, report: &mut Reporter) -> bool {
    let text = &name.value;
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    if is_keyword(text) {
        report.error(&name.span, format!("`{text}` is a Rust keyword"), "choose another name");
    } else if !text.starts_with(|c: char| c.is_ascii_lowercase()) || !text.split('_').all(is_word) {
        report.error(
            &name.span,
            format!("`{text}` is not a snake_case name"),
            "give a name of lower-case ASCII words, such as `hit_ratio`",
        );
    } else {
        return true;
    }
    false
}
