//! Learns the terminal's background colour, without waiting for a terminal that never answers.
//!
//! crossterm does not recognise the terminal's answer, and reports it as a run of key presses.

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers};

/// Asks the terminal for its background colour (OSC 11 in xterm's control sequences).
pub const QUESTION: &str = "\x1b]11;?\x1b\\";
const ANSWER_START: &str = "\x1b]11;rgb";
const MAX_ANSWER: usize = 40;

pub enum Filtered {
    Input(Input),
    /// The background colour, as `0xRRGGBB`.
    Background(u32),
}

/// Takes the terminal's answer out of the input, and lets all other input through.
#[derive(Default)]
pub struct Osc11Filter {
    /// The input that is held back because it may be the start of the answer.
    held: Vec<Input>,
    text: String,
}

impl Osc11Filter {
    pub fn pass(&mut self, input: Input) -> Vec<Filtered> {
        self.text += &as_sent(&input);
        self.held.push(input);
        let ended = self.text.strip_suffix('\x07').or(self.text.strip_suffix("\x1b\\"));
        let answer = ended.map(|text| parse_color(text.strip_prefix(ANSWER_START)?));
        let may_be_answer = ANSWER_START.starts_with(&self.text)
            || (self.text.starts_with(ANSWER_START) && self.text.len() < MAX_ANSWER);
        if answer.is_none() && may_be_answer {
            return Vec::new();
        }
        let held = std::mem::take(self).held;
        match answer.flatten() {
            Some(color) => vec![Filtered::Background(color)],
            None => held.into_iter().map(Filtered::Input).collect(),
        }
    }
}

/// The characters that the terminal sent for a key, or `?` for input that is in no answer.
fn as_sent(input: &Input) -> String {
    match *input {
        Input::Key(KeyEvent { code: KeyCode::Char(c), modifiers, .. }) => match modifiers {
            KeyModifiers::ALT => format!("\x1b{c}"),
            KeyModifiers::CONTROL if c == 'g' => "\x07".into(),
            _ => c.into(),
        },
        _ => "?".into(),
    }
}

/// Parses text such as `:ffff/ffff/dddd`, in which each channel has one to four hex digits.
fn parse_color(answer: &str) -> Option<u32> {
    let channels = answer.split_once(':')?.1.split('/').take(3);
    let byte = |channel: &str| u8::from_str_radix(channel.repeat(2).get(..2)?, 16).ok();
    let [red, green, blue] = channels.map(byte).collect::<Option<Vec<u8>>>()?[..] else {
        return None;
    };
    Some(u32::from_be_bytes([0, red, green, blue]))
}
