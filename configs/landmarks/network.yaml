# A U-Net over five depth views.
name: network
