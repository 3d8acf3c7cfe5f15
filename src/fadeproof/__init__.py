"""How much power does an adversary need to fool a neural radio receiver through a real channel?"""
