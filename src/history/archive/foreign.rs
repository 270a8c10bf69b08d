//! Recognises a recording that another program has changed, and says how to undo that.

/// Each packed format's first bytes, its name, and the command that unpacks it.
const PACKED: [(&[u8], &str, &str); 7] = [
    (b"\x28\xb5\x2f\xfd", "zstd", "zstd -dc"),
    (b"\xfd7zXZ\0", "xz", "xz -dc"),
    (b"BZh", "bzip2", "bzip2 -dc"),
    (b"\x04\x22\x4d\x18", "lz4", "lz4 -dc"),
    (b"PK\x03\x04", "zip", "unzip -p"),
    (b"7z\xbc\xaf", "7-Zip", "7z x -so"),
    (b"\x1f\x8b", "gzip twice", "gzip -dc"),
];
const TAR_MAGIC_AT: usize = 257;

/// Returns why a file cannot be read and how to convert it, if its format is a known foreign one.
/// `start` is the file's first bytes, after any unzipping.
pub fn cause(start: &[u8], was_zipped: bool) -> Option<String> {
    let source = if was_zipped { "gzip -dc FILE |" } else { "cat FILE |" };
    let mut text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
    let is_array = text.split_off_first() == Some(&b'[') && text.trim_ascii().starts_with(b"{");
    let is_indented = [&b"{\n"[..], b"{\r\n"].iter().any(|it| start.trim_ascii().starts_with(it));
    let (what, command) = match PACKED.iter().find(|(magic, ..)| start.starts_with(magic)) {
        Some((_, format, command)) => (format!("packed with {format}"), format!("{command} FILE")),
        None if start.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(b"ustar")) => {
            return Some("it is a tar archive; unpack it, and give the folder".into());
        }
        None if is_array => ("one JSON array".into(), format!("{source} jq -c '.[]'")),
        None if is_indented => ("pretty-printed".into(), format!("{source} jq -c .")),
        None if start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff") => {
            ("in UTF-16".into(), format!("{source} iconv -f UTF-16 -t UTF-8"))
        }
        None if start.windows(3).any(|bytes| bytes == b"}\r{") => {
            ("in lines that end in CR alone".into(), format!("{source} tr '\\r' '\\n'"))
        }
        None => return None,
    };
    Some(format!(
        "it is {what}, where a recording is a snapshot to a line, plain or gzipped; convert it \
         with `{command} > new.jsonl`"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let seeds: [&[u8]; 3] = [b"[\n{\"schema\":1}]", b"\xef\xbb\xbf{\r\n", &[0; 300]];
        crate::testing::fuzz(&seeds, |start| drop(cause(start, false)));
    }
}
