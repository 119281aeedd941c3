//! The facts that the header states only in its comments.

use super::{CType, Constant, Header, Member, VALUE_UNION, is_word_character};

impl Header {
    /// The union member that the header pairs with the launch attribute `id`, if it says.
    pub fn member_of(&self, id: &Constant) -> Option<&Member> {
        let members = self.members(VALUE_UNION);
        let claims_the_id = members.iter().find(|member| {
            let sentence = member.comment.split_whitespace().collect::<Vec<_>>().join(" ");
            word_after(&sentence, "launch attribute ::") == Some(&id.name)
        });
        let named_by_the_id = word_after(&id.comment, &format!("{VALUE_UNION}::"));
        claims_the_id
            .or_else(|| members.iter().find(|member| Some(member.name.as_str()) == named_by_the_id))
    }
}

impl Constant {
    /// The scopes that a launch attribute's comment gives, in the spec's words.
    pub fn scopes(&self) -> Vec<&'static str> {
        let comment = self.comment.split_whitespace().collect::<Vec<_>>().join(" ");
        let sentence = comment
            .split_once("Valid for")
            .and_then(|(_, rest)| rest.split('.').next())
            .unwrap_or("");
        let launch = if comment.contains("graphs-only") { "capture" } else { "launch" };
        let scopes = [("launch", launch), ("stream", "stream"), ("node", "node")];
        scopes
            .into_iter()
            .filter(|(word, _)| sentence.contains(word))
            .map(|(_, scope)| scope)
            .collect()
    }

    /// Whether a function attribute's comment refers to the call that sets it.
    pub fn is_writable(&self) -> bool {
        self.comment.contains("cuFuncSetAttribute")
    }

    /// The enum that a function attribute's comment gives as its value type.
    pub fn value_type(&self) -> Option<&str> {
        let (_, rest) = self.comment.split_once("value type")?;
        rest.split(|character| !is_word_character(character)).find(|word| word.starts_with("CU"))
    }

    /// Whether the comment speaks of this value as a hint.
    pub fn is_hint(&self) -> bool {
        self.comment.contains("a hint")
    }
}

impl Header {
    /// Whether the comments on an integer attribute describe it as on or off.
    pub fn reads_as_flag(&self, id: &Constant, member: Option<&Member>) -> bool {
        let is_int = member.is_none_or(|member| matches!(self.classify(&member.ty), CType::Int(_)));
        let comments = format!("{} {}", id.comment, member.map_or("", |member| &member.comment))
            .to_lowercase();
        is_int
            && ["whether", "nonzero", "non-0", "(enabled)", "1 means"]
                .iter()
                .any(|phrase| comments.contains(phrase))
    }
}

fn word_after<'a>(text: &'a str, lead: &str) -> Option<&'a str> {
    text.split_once(lead)?.1.split(|character| !is_word_character(character)).next()
}
