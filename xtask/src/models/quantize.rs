//! How a tensor's numbers are stored.

use half::f16;

/// The discriminants are ggml's numbers for its tensor types.
#[derive(Clone, Copy)]
pub enum Encoding {
    F32 = 0,
    F16 = 1,
    /// Blocks of 32 values: a 16-bit scale, then a signed byte for each.
    Q8_0 = 8,
}

const Q8_BLOCK: usize = 32;

impl Encoding {
    pub fn append(self, values: &[f32], out: &mut Vec<u8>) {
        match self {
            Self::F32 => out.extend(values.iter().flat_map(|value| value.to_le_bytes())),
            Self::F16 => out.extend(values.iter().flat_map(|&v| f16::from_f32(v).to_le_bytes())),
            Self::Q8_0 => {
                assert!(values.len().is_multiple_of(Q8_BLOCK), "Q8_0 needs whole blocks");
                for block in values.chunks_exact(Q8_BLOCK) {
                    let scale = block.iter().fold(0.0, |max, value| value.abs().max(max)) / 127.0;
                    out.extend(f16::from_f32(scale).to_le_bytes());
                    // A block of zeros divides 0 by 0, and the cast turns that NaN into 0.
                    out.extend(block.iter().map(|value| (value / scale).round() as i8 as u8));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn q8_scales_each_block_by_its_own_largest_value() {
        let mut values = [0.0; 64];
        values[..3].copy_from_slice(&[-254.0, 100.0, 3.2]);
        let mut expected = [0; 68];
        expected[..5].copy_from_slice(&[0x00, 0x40, -127_i8 as u8, 50, 2]);

        let mut out = Vec::new();
        Encoding::Q8_0.append(&values, &mut out);
        assert_eq!(out, expected);
    }
}
