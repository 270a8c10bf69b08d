//! The colours of each theme, as `0xRRGGBB`. Three themes take their colours from the schemes of
//! the same names: Nord by Sven Greb, Gruvbox by Pavel Pertsev, and Solarized by Ethan Schoonover.

use ratatui::style::Color;

/// A colour for each metric and each level of attention. Only `warning` and `alarm` are warm.
#[derive(Clone, Copy)]
pub struct Hues<C> {
    pub load: C,
    pub memory: C,
    pub power: C,
    pub temperature: C,
    pub clock: C,
    pub good: C,
    pub warning: C,
    pub alarm: C,
}

#[derive(Clone, Copy)]
pub struct Palette {
    /// The colour of text. A palette that has one paints the whole screen. A palette without one
    /// keeps the terminal's own colours, and assumes `background` until the terminal tells its own.
    pub text: Option<u32>,
    pub background: u32,
    pub muted: u32,
    pub hues: Hues<u32>,
}

pub const DARK: Palette = Palette {
    text: None,
    background: 0x16181a,
    muted: 0x9ba5b4,
    hues: Hues {
        load: 0x58a8ff,
        memory: 0xb592f5,
        power: 0x36c5c0,
        temperature: 0x83bd70,
        clock: 0x8fa3c4,
        good: 0x56d97f,
        warning: 0xf2b441,
        alarm: 0xff7268,
    },
};

pub const LIGHT: Palette = Palette {
    text: None,
    background: 0xffffff,
    muted: 0x5b6470,
    hues: Hues {
        load: 0x1668cf,
        memory: 0x7d4bd1,
        power: 0x087a7c,
        temperature: 0x4a7a2c,
        clock: 0x56698c,
        good: 0x0f7d38,
        warning: 0xa35a00,
        alarm: 0xc9222a,
    },
};

pub const NORD: Palette = Palette {
    text: Some(0xeceff4),
    background: 0x2e3440,
    muted: 0xb4bdcc,
    hues: Hues {
        load: 0x88c0d0,
        memory: 0xb48ead,
        power: 0x81a1c1,
        temperature: 0xa3be8c,
        clock: 0x8fbcbb,
        good: 0xa3be8c,
        warning: 0xebcb8b,
        alarm: 0xe5848c,
    },
};

pub const GRUVBOX: Palette = Palette {
    text: Some(0xebdbb2),
    background: 0x282828,
    muted: 0xa89984,
    hues: Hues {
        load: 0x83a598,
        memory: 0xd3869b,
        power: 0x8ec07c,
        temperature: 0x98971a,
        clock: 0xa89984,
        good: 0xb8bb26,
        warning: 0xfabd2f,
        alarm: 0xfb5f4d,
    },
};

pub const SOLARIZED: Palette = Palette {
    text: Some(0xeee8d5),
    background: 0x002b36,
    muted: 0x93a1a1,
    hues: Hues {
        load: 0x3a9be0,
        memory: 0x6c71c4,
        power: 0x2aa198,
        temperature: 0x859900,
        clock: 0x839496,
        good: 0x859900,
        warning: 0xb58900,
        alarm: 0xf26561,
    },
};

/// The terminal's own colours on a dark background. Bright black is left out because Solarized
/// makes it the background, and dark blue is never used for text.
pub const SIXTEEN_ON_DARK: Hues<Color> = Hues {
    load: Color::Cyan,
    memory: Color::Magenta,
    power: Color::LightBlue,
    temperature: Color::Green,
    clock: Color::Blue,
    good: Color::Green,
    warning: Color::Yellow,
    alarm: Color::Red,
};

/// The terminal's own colours on a light background, where yellow would all but vanish.
pub const SIXTEEN_ON_LIGHT: Hues<Color> = Hues {
    load: Color::Blue,
    memory: Color::Magenta,
    power: Color::Cyan,
    temperature: Color::Green,
    clock: Color::Reset,
    good: Color::Green,
    warning: Color::Red,
    alarm: Color::Red,
};

impl<C: Copy> Hues<C> {
    pub fn all(color: C) -> Self {
        Self {
            load: color,
            memory: color,
            power: color,
            temperature: color,
            clock: color,
            good: color,
            warning: color,
            alarm: color,
        }
    }

    pub fn map<T>(self, convert: impl Fn(C) -> T) -> Hues<T> {
        Hues {
            load: convert(self.load),
            memory: convert(self.memory),
            power: convert(self.power),
            temperature: convert(self.temperature),
            clock: convert(self.clock),
            good: convert(self.good),
            warning: convert(self.warning),
            alarm: convert(self.alarm),
        }
    }
}
