//! Recognises the tokens of well-known services by their prefixes.

/// The prefixes of tokens that go on with only letters and digits, each with the least length of
/// the rest.
#[rustfmt::skip]
pub const ALPHANUMERIC: &[(&str, usize)] = &[
    ("hf_", 20), ("api_org_", 20), ("sk-", 24), ("sk_live_", 16), ("ghp_", 20), ("gho_", 20),
    ("ghs_", 20), ("ghu_", 20), ("ghr_", 20), ("npm_", 30), ("dapi", 32), ("AKIA", 16),
    ("ASIA", 16), ("gsk_", 20), ("r8_", 20), ("xai-", 30),
];
/// The prefixes of tokens that also have `-`, `_` or `.` in them, each with the least length of the
/// rest.
#[rustfmt::skip]
pub const WITH_SEPARATORS: &[(&str, usize)] = &[
    ("sk-", 20), ("github_pat_", 20), ("glpat-", 16), ("xoxb-", 16), ("xoxp-", 16), ("xapp-", 16),
    ("AIza", 30), ("ya29.", 20), ("nvapi-", 20), ("wandb_v1_", 20), ("pypi-", 30),
    ("dckr_pat_", 20), ("tskey-", 20),
    // A JSON Web Token's first field is `"alg"` or `"typ"`.
    ("eyJ", 30),
];

pub fn is_token(word: &str) -> bool {
    let rests = |prefixes: &'static [(&str, usize)]| {
        prefixes.iter().filter_map(|&(prefix, least)| Some((word.strip_prefix(prefix)?, least)))
    };
    // A name such as `sk-learn-baseline-experiment` has no capitals, and only short words.
    let is_random = |rest: &str| {
        rest.bytes().any(|byte| byte.is_ascii_uppercase())
            || rest.split(['-', '_', '.']).any(|run| run.len() >= 24)
    };
    let first_run = |rest: &str| rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
    rests(ALPHANUMERIC).any(|(rest, least)| first_run(rest) >= least)
        || rests(WITH_SEPARATORS).any(|(rest, least)| rest.len() >= least && is_random(rest))
}
