//! The styles that the screen is drawn in: a hue for each metric, and warm colours for what needs
//! attention.

mod palettes;

use ratatui::style::{Color, Style};

use self::palettes::{Hues, Palette};
use super::glyphs::Glyphs;
use super::state::{Colors, Look};
use super::widgets::{Fill, Tints};
use crate::config::settings::ThemeName;
use crate::snapshot::Unit;
use crate::snapshot::gpu::metrics::Metric;

#[derive(Clone, Copy)]
pub struct Theme {
    /// The colours of every cell that has none of its own.
    pub base: Style,
    pub strong: Style,
    /// The style of labels, which recede but must stay easy to read.
    pub muted: Style,
    /// The style of lines, which is too faint for text.
    pub border: Style,
    pub accent: Style,
    pub good: Style,
    pub warning: Style,
    pub alarm: Style,
    pub selected: Style,
    pub fills: Hues<Fill>,
}

impl Theme {
    pub fn new(name: ThemeName, look: &Look) -> Self {
        let is_light = match name {
            ThemeName::Light => true,
            ThemeName::Dark => false,
            _ => look.has_light_background(),
        };
        let (own, sixteen) = match is_light {
            true => (palettes::LIGHT, palettes::SIXTEEN_ON_LIGHT),
            false => (palettes::DARK, palettes::SIXTEEN_ON_DARK),
        };
        let palette = match (name, look.colors) {
            (ThemeName::Mono, _) | (_, Colors::None) => {
                return Self::of_terminal(Hues::all(Color::Reset));
            }
            (ThemeName::Terminal, _) | (_, Colors::Sixteen) => return Self::of_terminal(sixteen),
            (ThemeName::Nord, _) => palettes::NORD,
            (ThemeName::Gruvbox, _) => palettes::GRUVBOX,
            (ThemeName::Solarized, _) => palettes::SOLARIZED,
            (ThemeName::Auto | ThemeName::Dark | ThemeName::Light, _) => {
                Palette { background: look.background.unwrap_or(own.background), ..own }
            }
        };
        Self::of_palette(palette, look.glyphs == Glyphs::Unicode)
    }

    fn of_terminal(hues: Hues<Color>) -> Self {
        let bold = |color| Style::new().fg(color).bold();
        Self {
            base: Style::new(),
            strong: Style::new().bold(),
            muted: Style::new(),
            border: Style::new().dim(),
            accent: bold(hues.load),
            good: bold(hues.good),
            warning: bold(hues.warning),
            alarm: bold(hues.alarm),
            selected: Style::new().fg(hues.load).reversed(),
            fills: hues.map(|solid| Fill { solid, tints: None }),
        }
    }

    /// Makes a theme in true colour. Its fills have tints only if the terminal has block
    /// characters.
    fn of_palette(palette: Palette, has_blocks: bool) -> Self {
        let tint = |color: u32, share: f32| mix(color, palette.background, share);
        let tints = |color| Tints {
            strong: tint(color, 0.72),
            medium: tint(color, 0.44),
            faint: tint(color, 0.24),
            wash: tint(color, 0.08),
        };
        let fill =
            |color| Fill { solid: Color::from_u32(color), tints: has_blocks.then(|| tints(color)) };
        let painted =
            |text| Style::new().fg(Color::from_u32(text)).bg(Color::from_u32(palette.background));
        Self {
            base: palette.text.map(painted).unwrap_or_default(),
            muted: Style::new().fg(Color::from_u32(palette.muted)),
            border: Style::new().fg(tint(palette.muted, 0.45)),
            selected: Style::new().bg(tint(palette.hues.load, 0.25)).bold(),
            fills: palette.hues.map(fill),
            ..Self::of_terminal(palette.hues.map(Color::from_u32))
        }
    }

    pub fn fill_of(&self, metric: &Metric) -> Fill {
        match metric.unit {
            Unit::Celsius => self.fills.temperature,
            Unit::Watts => self.fills.power,
            Unit::Bytes => self.fills.memory,
            Unit::Percent if metric.name == "busy" => self.fills.load,
            Unit::Percent if metric.name == "memory_busy" => self.fills.memory,
            _ => self.fills.clock,
        }
    }
}

/// Mixes two colours, with the fraction `share` of the first.
fn mix(first: u32, second: u32, share: f32) -> Color {
    let (first, second) = (first.to_be_bytes(), second.to_be_bytes());
    let channel =
        |n: usize| (f32::from(first[n]) * share + f32::from(second[n]) * (1.0 - share)) as u8;
    Color::Rgb(channel(1), channel(2), channel(3))
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    /// The contrast ratio of two colours, as WCAG 2 defines it.
    fn contrast(a: Color, b: Color) -> f64 {
        let luminance = |color| {
            let Color::Rgb(red, green, blue) = color else { panic!("{color} is not RGB") };
            let linear = |channel: u8| match f64::from(channel) / 255.0 {
                share @ ..=0.04045 => share / 12.92,
                share => ((share + 0.055) / 1.055).powf(2.4),
            };
            0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05
        };
        (luminance(a) / luminance(b)).max(luminance(b) / luminance(a))
    }

    fn text_styles(theme: &Theme) -> [Style; 5] {
        [theme.muted, theme.accent, theme.good, theme.warning, theme.alarm]
    }

    #[test]
    fn all_text_can_be_read_on_usual_backgrounds() {
        // The backgrounds are black, Solarized Dark, Ubuntu's, One Dark, white and Solarized Light.
        for background in [0x000000, 0x002b36, 0x300a24, 0x282c34, 0xffffff, 0xfdf6e3] {
            let look =
                Look { colors: Colors::True, background: Some(background), ..Look::default() };
            for name in [ThemeName::Auto, ThemeName::Nord, ThemeName::Gruvbox, ThemeName::Solarized]
            {
                let theme = Theme::new(name, &look);
                let behind = theme.base.bg.unwrap_or(Color::from_u32(background));
                for style in text_styles(&theme) {
                    let ratio = contrast(style.fg.unwrap(), behind);
                    assert!(ratio >= 4.5, "{name} on {behind}: {style:?} has {ratio:.2}");
                }
            }
        }
    }

    #[test]
    fn a_terminal_with_sixteen_colours_gets_no_others_and_no_bright_black() {
        for (name, background) in ThemeName::iter().flat_map(|name| [(name, 0), (name, 0xffffff)]) {
            let look =
                Look { colors: Colors::Sixteen, background: Some(background), ..Look::default() };
            let theme = Theme::new(name, &look);
            for style in text_styles(&theme).into_iter().chain([theme.base, theme.border]) {
                assert!(!matches!(style.fg, Some(Color::Rgb(..) | Color::DarkGray)), "{name}");
            }
        }
    }
}
