"""Recurrent PPO on POPGym, beside SB3-Contrib's."""
